// Lua values and heap objects. Internal names use the prefix sl_; lua_ is reserved for the C API.
//
// Objects never move and have no common header: the type tag is in the referencing value, and mark
// bits are outside the object. Collection occurs only in calls and at loop back edges, so C code
// may hold unrooted objects in local variables until it makes a call; see core/call.h.
#ifndef SL_OBJECT_H
#define SL_OBJECT_H

#include <sonde/language.h>

typedef struct sl_state sl_state;
typedef struct sl_table sl_table;
typedef struct lua_State lua_State;

enum {
  SL_SHORT_STRING = SONDE_FIRST_LANGUAGE_TYPE, // at most SL_MAX_SHORT_STRING bytes; interned
  SL_LONG_STRING,
  SL_TABLE,
  SL_CLOSURE,
  SL_NATIVE,
  SL_USERDATA,
  SL_THREAD,
  SL_CELL, // the heap cell that holds a variable captured by a closure
  SL_LIGHT_USERDATA,
  SL_DEAD_KEY, // a table key whose value is nil and whose object may have been collected
  SL_RESULTS,  // the return value of a call with zero or multiple results; see core/call.h
};

// A value stored in a table or in an upvalue of a native function. sl_field, sl_cell and sonde_slot
// are distinct types so that type-based alias analysis can separate their stores.
typedef struct sl_field {
  uint64_t bits;
  uint8_t type;
} sl_field;

typedef struct sl_cell {
  uint64_t bits;
  uint8_t type;
} sl_cell;

static constexpr size_t SL_MAX_SHORT_STRING = 40;

typedef struct sl_string {
  size_t length;
  uint32_t hash; // 0 for a long string until it is used as a key
  char bytes[];  // NUL-terminated
} sl_string;

typedef struct sl_closure {
  sonde_root *root; // `root->data` is the sl_prototype
  sl_cell *cells[];
} sl_closure;

// Computes the single result of a native function without creating a frame. It must not raise an
// error or make a guest call. For a case that it does not handle, it returns
// sl_make_fallback_sentinel() and has no side effects.
typedef sonde_value sl_fast_path_fn(sl_state *state, const sonde_slot *arguments, uint32_t count);

typedef int sl_c_function(lua_State *);

typedef struct sl_native {
  sonde_native_fn *function;
  sl_fast_path_fn *fast_path; // may be nullptr
  sl_c_function *c_function;  // the C module function that `function` wraps, or nullptr
  const char *name;           // a builtin's name for tools, such as "string.rep", or nullptr
  uint32_t upvalue_count;
  sl_field upvalues[];
} sl_native;

typedef struct sl_userdata {
  sl_table *metatable;
  size_t size;
  uint16_t value_count;
  bool has_finalizer;
} sl_userdata;

// A userdata is followed by its bytes, which are aligned to SL_USERDATA_ALIGNMENT, and then by its
// user values. The object itself is aligned to only 8 bytes.
static constexpr size_t SL_USERDATA_ALIGNMENT = 16;
static constexpr size_t SL_MAX_USERDATA_OFFSET = sizeof(sl_userdata) + SL_USERDATA_ALIGNMENT - 8;

SONDE_INLINE void *sl_userdata_get_bytes(const sl_userdata *self) {
  char *limit = (char *)self + SL_MAX_USERDATA_OFFSET;
  return limit - (uintptr_t)limit % SL_USERDATA_ALIGNMENT;
}

SONDE_INLINE size_t sl_userdata_get_size(size_t size, size_t value_count) {
  return SL_MAX_USERDATA_OFFSET + (size + 7) / 8 * 8 + value_count * sizeof(sl_field);
}

// Returns the user value at one-based index `number`, or nullptr if `number` is out of range.
SONDE_INLINE sl_field *sl_get_user_value(const sl_userdata *self, int64_t number) {
  if (number < 1 || number > self->value_count) return nullptr;
  return (sl_field *)((const char *)self + sl_userdata_get_size(self->size, (size_t)number - 1));
}

SONDE_INLINE size_t sl_native_get_size(uint32_t upvalue_count) {
  return sizeof(sl_native) + upvalue_count * sizeof(sl_field);
}

SONDE_INLINE size_t sl_closure_get_size(uint32_t capture_count) {
  return sizeof(sl_closure) + capture_count * sizeof(sl_cell *);
}

// Describes the variable that an upvalue captures when a closure is created.
typedef struct sl_capture {
  sl_string *name;
  uint16_t index;
  bool is_local; // `index` refers to a slot (true) or an upvalue (false) of the enclosing function
} sl_capture;

// Debug information for a local variable, including the hidden control variables of loops.
typedef struct sl_variable {
  sl_string *name;
  uint32_t start, end; // the source offset range in which it is in scope
  uint16_t slot;       // the variable's frame slot, which holds an SL_CELL if `is_captured`
  bool is_captured;
  bool is_folded; // a <const> variable whose reads the parser replaced with its value
} sl_variable;

// A <const> variable of an enclosing function, whose reads the parser replaced with its value.
typedef struct sl_outer_constant {
  sl_string *name;
  sonde_value value;
} sl_outer_constant;

// The data shared by all closures of one function. The arrays are in the root's arena.
typedef struct sl_prototype {
  sonde_root *root;
  struct sl_prototype *next;      // next in `state->prototypes`
  sl_string *chunk_name;          // the name passed to `load`: "@file", "=text" or source code
  uint32_t first_line, last_line; // source line range of the function; both 0 for a main chunk
  size_t tree_size;               // estimated bytes of the AST; see sl_heap_reserve_external_size
  size_t *source_size;            // source size in bytes; shared by the chunk's functions
  bool is_stripped;               // loaded from a dump with line numbers and names stripped

  // sl_extract_function uses the fields from `is_method` to `outer_constant_count`.
  bool is_method; // has an implicit `self` parameter
  // The source offset and line of the parameter list's "(", or of the start of a main chunk's code.
  uint32_t parameters_start, parameters_line;
  // A bitmap with one bit per source byte, set where the name of a local variable or a label
  // starts. All functions of a chunk share the bitmap.
  sl_string *local_name_map;
  sl_outer_constant *outer_constants; // used by this function or by a nested function
  uint32_t outer_constant_count;

  sl_capture *captures;
  sl_variable *variables; // in declaration order
  sl_string **strings;    // every string that the nodes and debug information reference
  struct sl_prototype **children;
  struct sl_shape_reference *shapes; // every shared shape that the function's nodes reference
  uint32_t capture_count, variable_count, string_count, child_count;
} sl_prototype;

SONDE_INLINE sonde_value sl_get_field(const sl_field *field) {
  return sonde_value_of(field->type, field->bits);
}

SONDE_INLINE void sl_set_field(sl_field *field, sonde_value value) {
  field->bits = value.bits;
  field->type = (uint8_t)value.type;
}

SONDE_INLINE sonde_value sl_get_cell(const sl_cell *cell) {
  return sonde_value_of(cell->type, cell->bits);
}

SONDE_INLINE void sl_set_cell(sl_cell *cell, sonde_value value) {
  cell->bits = value.bits;
  cell->type = (uint8_t)value.type;
}

// Returns the value of the variable in `slot`, reading through its cell if it is captured.
SONDE_INLINE sonde_value sl_load_variable(const sonde_slot *slot) {
  sonde_value value = sonde_load(slot);
  return value.type == SL_CELL ? sl_get_cell(sonde_as_pointer(value)) : value;
}

SONDE_INLINE bool sl_is_nil(sonde_value value) {
  return value.type == SONDE_NULL;
}

SONDE_INLINE bool sl_is_true(sonde_value value) {
  return value.type > SONDE_FALSE;
}

SONDE_INLINE bool sl_is_number(sonde_value value) {
  return value.type == SONDE_INTEGER || value.type == SONDE_FLOAT;
}

SONDE_INLINE bool sl_is_string(sonde_value value) {
  return value.type == SL_SHORT_STRING || value.type == SL_LONG_STRING;
}

SONDE_INLINE bool sl_is_function(sonde_value value) {
  return value.type == SL_CLOSURE || value.type == SL_NATIVE;
}

SONDE_INLINE bool sl_is_collectable(sonde_value value) {
  return value.type >= SL_SHORT_STRING && value.type <= SL_CELL;
}

SONDE_INLINE sonde_value sl_string_to_value(const sl_string *string) {
  return sonde_pointer(string->length <= SL_MAX_SHORT_STRING ? SL_SHORT_STRING : SL_LONG_STRING,
                       string);
}

SONDE_INLINE sonde_value sl_table_to_value(const sl_table *table) {
  return sonde_pointer(SL_TABLE, table);
}

SONDE_INLINE sl_string *sl_as_string(sonde_value value) {
  return sonde_as_pointer(value);
}

SONDE_INLINE sl_table *sl_as_table(sonde_value value) {
  return sonde_as_pointer(value);
}

SONDE_INLINE sl_prototype *sl_get_prototype(const sl_closure *closure) {
  return closure->root->data;
}

SONDE_INLINE sonde_value sl_make_fallback_sentinel(void) {
  return sonde_value_of(SL_DEAD_KEY, 0);
}

// Evaluates to the value of `expression`. If that is an abrupt completion, returns it from the
// enclosing function.
#define SL_TRY(expression) SL__TRY(expression, __COUNTER__)
#define SL__TRY(expression, n) SL__TRY_AS(expression, n)
#define SL__TRY_AS(expression, n)                   \
  __extension__({                                   \
    sonde_value tried##n = (expression);            \
    if (sonde_is_abrupt(tried##n)) return tried##n; \
    tried##n;                                       \
  })

// Each constructor returns nullptr on allocation failure; the caller then calls
// sl_raise_memory_error. Upvalues and user values are initialized to nil, closure cells to nullptr,
// and userdata bytes to zero.
sl_native *sl_native_new(sl_state *state, sonde_native_fn *function, uint32_t upvalue_count);
sl_userdata *sl_userdata_new(sl_state *state, size_t size, uint16_t value_count);
sl_closure *sl_closure_new(sl_state *state, const sl_prototype *prototype);
sl_cell *sl_cell_new(sl_state *state, sonde_value value);

// Returns the address of `value` as `%p` prints it, or nullptr if `value` has no identity.
const void *sl_get_address(sonde_value value);

// Returns the Lua type name of `value`, such as "nil" or "number".
const char *sl_get_type_name(sonde_value value);

#endif
