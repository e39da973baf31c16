// Evaluates a tool's code snippet in the scope of a frame. The snippet is parsed as
//
//   local _ENV, a, b; return function(...) return SNIPPET end
//
// where a and b are the in-scope variable names that occur in it. Only the inner function runs, as
// a closure whose upvalues are bound to the frame's variables.
//
// A local of an enclosing function that the frame's function does not capture is lexically in
// scope, but its value is unavailable. It must not resolve to a global. The enclosing prototype may
// have been collected, so such names are found by reparsing the frame's source.
#include "core/call.h"
#include "core/debug_info.h"
#include "core/error.h"
#include "core/operations.h"
#include "core/value_factory.h"
#include "parser/parser.h"
#include "tooling/tool_support.h"
#include <ctype.h>
#include <string.h>

typedef struct evaluation_scope {
  sonde_frame *frame;
  const sonde_node *node;
} evaluation_scope;

// State for building the `local` declaration of the variables that the snippet references.
typedef struct header_builder {
  sonde_frame *base;
  const char *text;
  sl_table *declared_names;
  sl_buffer code;
} header_builder;

static bool is_identifier_character(char c) {
  return isalnum((unsigned char)c) || c == '_';
}

static bool contains_identifier(const char *text, const sl_string *name) {
  for (const char *cursor = text; (cursor = strstr(cursor, name->bytes)); cursor++) {
    if ((cursor == text || !is_identifier_character(cursor[-1])) &&
        !is_identifier_character(cursor[name->length]))
      return true;
  }
  return false;
}

// Appends `name` to the declaration in `self->code` if the snippet contains that identifier. A name
// that is already declared is skipped.
static void declare_variable(header_builder *self, const sl_string *name, bool is_read_only) {
  sonde_value key = sl_string_to_value(name);
  if (name->bytes[0] == '(' || !contains_identifier(self->text, name)) return;
  if (!sl_is_nil(sl_table_get(self->declared_names, key))) return;
  if (!sl_table_set(sl_get_state(self->base), self->declared_names, key, key))
    self->code.has_failed = true;
  sl_buffer_add_c_string(&self->code, ", ");
  sl_buffer_add_value(&self->code, key);
  if (is_read_only) sl_buffer_add_c_string(&self->code, " <const>");
}

static void declare_enclosing_variables(header_builder *self, const sl_prototype *prototype,
                                        uint32_t offset) {
  for (uint32_t i = 0; i < prototype->variable_count; i++) {
    const sl_variable *variable = &prototype->variables[i];
    if (variable->start <= offset && offset < variable->end)
      declare_variable(self, variable->name, false);
  }
  for (uint32_t i = 0; i < prototype->child_count; i++) {
    declare_enclosing_variables(self, prototype->children[i], offset);
  }
}

static const sl_prototype *get_scope_prototype(evaluation_scope scope) {
  const sl_prototype *prototype = scope.frame->root ? scope.frame->root->data : nullptr;
  return prototype && !prototype->is_stripped ? prototype : nullptr;
}

// Returns a string such as "local _ENV, a, b" that declares the variables of `scope` that occur in
// `text`.
static sonde_value make_local_declaration(sonde_frame *base, evaluation_scope scope,
                                          const char *text) {
  header_builder self = {base, text,
                         .declared_names = sl_as_table(SL_TRY(sl_make_table(base, 0, 0)))};
  sl_buffer_init(&self.code, base);
  sl_buffer_add_c_string(&self.code, "local _ENV");
  const sl_prototype *prototype = get_scope_prototype(scope);
  for (uint32_t i = prototype ? prototype->variable_count : 0; i-- > 0;) {
    // No code reads the slot of a folded variable, so an assignment would have no effect.
    if (sl_is_variable_in_scope(scope.frame, scope.node, i))
      declare_variable(&self, prototype->variables[i].name, prototype->variables[i].is_folded);
  }
  if (prototype && prototype->first_line > 0) {
    sonde_section section = sonde_root_section(scope.frame->root);
    sonde_value chunk = SL_TRY(sl_parse_outline(base, section.source, prototype->chunk_name));
    declare_enclosing_variables(&self, sonde_as_pointer(chunk), section.start);
    for (uint32_t i = 0; i < prototype->capture_count; i++) {
      declare_variable(&self, prototype->captures[i].name, false);
    }
  }
  return sl_buffer_finish(&self.code);
}

static sonde_value parse_snippet_with_prefix(sonde_frame *base, sonde_value names,
                                             const char *prefix, const char *text) {
  const sl_string *code = sl_as_string(SL_TRY(sl_format_string(
      base, "%s; return function(...) %s%s\nend", sl_as_string(names)->bytes, prefix, text)));
  sl_string *name = sl_as_string(SL_TRY(sl_make_c_string(base, "=(eval)")));
  sonde_source_info info = {"(eval)", .text = code->bytes, .length = code->length,
                            .internal = true};
  sonde_source *source;
  if (sonde_source_new(&info, &source, nullptr) != SONDE_OK) return sl_raise_memory_error(base);
  sonde_value chunk = sl_parse_source(base, source, name, false);
  sonde_source_release(source);
  return chunk;
}

// Parses `text` as an expression, or else as statements. If both fail, returns the statement error
// when `text` contains " = ", and the expression error otherwise.
static sonde_value parse_snippet(sonde_frame *base, evaluation_scope scope, const char *text) {
  sonde_value names = SL_TRY(make_local_declaration(base, scope, text));
  sonde_value expression = parse_snippet_with_prefix(base, names, "return ", text);
  if (!sonde_is_abrupt(expression)) return expression;
  sonde_value statements = parse_snippet_with_prefix(base, names, "", text);
  return sonde_is_abrupt(statements) && !strstr(text, " = ") ? expression : statements;
}

// Returns the parsed chunk for `text` in `scope`, from a cache if possible. The cache has weak
// values, so every collection clears it before a node address in a key can be reused.
static sonde_value parse_snippet_cached(sonde_frame *base, evaluation_scope scope,
                                        const char *text) {
  static const char cache_key;
  sl_table *registry = sl_get_state(base)->registry;
  sonde_value registry_key = sonde_pointer(SL_LIGHT_USERDATA, &cache_key);
  sonde_value cache = sl_table_get(registry, registry_key);
  if (cache.type != SL_TABLE) {
    cache = SL_TRY(sl_make_weak_table(base, "v"));
    SL_TRY(sl_set_raw_value(base, registry, registry_key, cache));
  }
  sonde_value key = SL_TRY(sl_format_string(base, "%p %p %s", (void *)scope.frame->root,
                                            (const void *)scope.node, text));
  sonde_value chunk = sl_table_get(sl_as_table(cache), key);
  if (chunk.type == SL_CLOSURE) return chunk;
  chunk = SL_TRY(parse_snippet(base, scope, text));
  SL_TRY(sl_set_raw_value(base, sl_as_table(cache), key, chunk));
  return chunk;
}

static bool is_same_name(const sl_string *a, const sl_string *b) {
  return strcmp(a->bytes, b->bytes) == 0;
}

static sonde_slot *find_slot(evaluation_scope scope, const sl_string *name) {
  const sl_prototype *prototype = get_scope_prototype(scope);
  for (uint32_t i = prototype ? prototype->variable_count : 0; i-- > 0;) {
    const sl_variable *variable = &prototype->variables[i];
    if (is_same_name(variable->name, name) && sl_is_variable_in_scope(scope.frame, scope.node, i)) {
      return &scope.frame->slots[variable->slot];
    }
  }
  return nullptr;
}

static sonde_value make_cell(sonde_frame *base, sonde_value value) {
  const sl_cell *cell = sl_cell_new(sl_get_state(base), value);
  return cell ? sonde_pointer(SL_CELL, cell) : sl_raise_memory_error(base);
}

// Returns the cell of the variable `name`, or a temporary cell if the variable is not boxed.
// Returns an error completion if the variable's value is unavailable in the frame.
static sonde_value find_cell(sonde_frame *base, evaluation_scope scope, const sl_string *name) {
  const sl_prototype *prototype = get_scope_prototype(scope);
  const sl_closure *closure =
      prototype ? sonde_as_pointer(sl_frame_get_function(scope.frame)) : nullptr;
  const sonde_slot *slot = find_slot(scope, name);
  if (slot) return slot->type == SL_CELL ? sonde_load(slot) : make_cell(base, sonde_load(slot));

  for (uint32_t i = 0; closure && i < prototype->capture_count; i++) {
    if (is_same_name(prototype->captures[i].name, name)) {
      return sonde_pointer(SL_CELL, closure->cells[i]);
    }
  }
  const sl_state *state = sl_get_state(base);
  if (name == state->names[SL_NAME_ENV]) return make_cell(base, sl_get_globals(state));
  sonde_value message = SL_TRY(sl_format_string(
      base, "variable '%s' is not available: this function does not use it", name->bytes));
  return sonde_complete(SONDE_ERROR, message);
}

static void write_back_variables(evaluation_scope scope, const sl_closure *closure) {
  const sl_prototype *prototype = sl_get_prototype(closure);
  for (uint32_t i = 0; i < prototype->capture_count; i++) {
    sonde_slot *slot = find_slot(scope, prototype->captures[i].name);
    if (slot && slot->type != SL_CELL) sonde_store(slot, sl_get_cell(closure->cells[i]));
  }
}

// Garbage collection is disabled while a tool's code runs, so no value here needs a GC root.
sonde_value sl_evaluate_source_in_frame(sonde_frame *base, sonde_frame *frame,
                                        const sonde_node *node, sonde_source *source) {
  evaluation_scope scope = {frame, node};
  sonde_value chunk =
      SL_TRY(parse_snippet_cached(base, scope, sonde_source_describe(source)->text));
  const sl_prototype *prototype = sl_get_prototype(sonde_as_pointer(chunk))->children[0];
  sl_closure *closure = sl_closure_new(sl_get_state(base), prototype);
  if (!closure) return sl_raise_memory_error(base);
  for (uint32_t i = 0; i < prototype->capture_count; i++) {
    closure->cells[i] =
        sonde_as_pointer(SL_TRY(find_cell(base, scope, prototype->captures[i].name)));
  }

  uint32_t count = 0;
  const sonde_slot *varargs =
      frame->root && frame->root->is_variadic ? sonde_frame_get_varargs(frame, &count) : nullptr;
  sonde_value arguments = SL_TRY(sl_return_slots(base, varargs, count));
  sl_state *state = sl_get_state(base);
  bool was_evaluating = state->is_evaluating;
  state->is_evaluating = true;
  sonde_value results =
      sl_call_function_protected(base, sonde_pointer(SL_CLOSURE, closure), arguments, nullptr);
  state->is_evaluating = was_evaluating;
  write_back_variables(scope, closure);
  return results;
}
