// A Lua state, which holds all language data of one context.
#ifndef SL_STATE_H
#define SL_STATE_H

#include "core/collector.h"
#include "core/coroutine.h"
#include "core/heap.h"
#include "core/shape.h"
#include "core/step_accounting.h"
#include "core/string.h"

// The maximum number of expressions in a list.
static constexpr uint32_t SL_MAX_LIST_LENGTH = 254;
// `results` always has SL_MIN_RESULT_CAPACITY entries, which suffice for a builtin's fixed results.
// The parser grows it to SL_LIST_RESULT_CAPACITY, so that nodes need no capacity check.
static constexpr uint32_t SL_MIN_RESULT_CAPACITY = 8;
static constexpr uint32_t SL_LIST_RESULT_CAPACITY = SL_MAX_LIST_LENGTH + 2;
// The maximum depth of syntactic nesting, and of nested native calls and coroutine resumes.
static constexpr int SL_MAX_NESTING = 200;
static constexpr size_t SL_METHOD_CACHE_SIZE = 1024; // must be a power of two

// The cached result of looking up `key` along the __index chain of `parent`; see core/metatable.h.
typedef struct sl_method_cache_entry {
  const sl_table *parent;
  const sl_string *key;
  const sl_field *field;
  struct sl_method_cache_entry *next_used;
} sl_method_cache_entry;

struct sl_state {
  sl_field *results; // see core/call.h
  size_t result_capacity;
  sl_coroutine *running;
  sl_string *names[SL_NAME_COUNT];

  sl_table *registry;
  sl_table *io_state;         // shared by all instances of the io library, or nullptr
  sl_userdata *pattern_cache; // holds an sl_pattern_cache; nullptr until the first search
  sl_coroutine *main;
  sl_table *type_metatables[SL_RESULTS]; // indexed by type tag; unused for tables and full userdata

  // The iterators that a generic `for` recognizes and runs inline. The base library sets them.
  sl_native *next_function, *ipairs_step;

  bool has_run_command_line;
  // Whether the most recent "error in error handling" was raised because a message handler failed,
  // rather than by the program itself.
  bool has_handler_failed;
  bool is_evaluating;    // sl_evaluate_source_in_frame is running an expression for a tool
  size_t next_position;  // hint: the position after the last key that `next` returned, in any table
  bool skips_finalizers; // skip finalizers at shutdown, as after os.exit without `close`
  bool prints_warnings, continues_warning;
  uint64_t locale_change_count; // number of locale changes; a change invalidates compiled patterns
  sl_c_state c;
  sl_hooks hooks;

  sl_heap heap;
  sl_collector collector;
  sl_string_table strings;
  sl_shape_tree shapes;
  sl_prototype *prototypes;
  sl_coroutine *coroutines;

  sl_method_cache_entry *method_cache; // SL_METHOD_CACHE_SIZE entries; see sl_method_cache_init
  sl_method_cache_entry *used_cache_entries;
  uint32_t uncached_lookup_count; // lookups before `method_cache` was allocated

  // Implements sl_get_operand_reference. It is a callback because it depends on the node kinds,
  // which are in a higher layer.
  struct sl_reference (*resolve_operand)(const sonde_frame *frame, int operand);
};

SONDE_INLINE sl_state *sl_get_state(const sonde_frame *frame) {
  return sonde_state(frame);
}

// sl_get_globals returns the registry's LUA_RIDX_GLOBALS entry, and sl_get_loaded_modules returns
// its "_LOADED" entry. A program may replace either entry with a value of any type.
sonde_value sl_get_globals(const sl_state *state);
sonde_value sl_get_loaded_modules(const sl_state *state);

// Returns the globals table, or raises an error if the registry entry is not a table.
sonde_value sl_check_globals(sonde_frame *frame);

// sl_state_init returns null or an error completion. Call sl_state_destroy in either case.
sonde_value sl_state_init(sonde_frame *base);
void sl_state_destroy(sl_state *self);

// Emits one piece of a warning, as `warn` does. A single-piece warning that starts with "@" is a
// control message. Returns null, or the abrupt completion of the host's warning function.
sonde_value sl_emit_warning(sonde_frame *frame, const char *text, bool continues);

#endif
