#include "parser/parser.h"
#include "core/call.h"
#include "parser/internal.h"
#include <sonde/native.h>
#include <string.h>

constexpr size_t ROOT_OVERHEAD_SIZE = 256; // Approximate size in bytes of a root without its nodes.

// Begins parsing a function that starts on `line`. Its prototype is added to `state->prototypes`
// immediately, so that the collector unloads its root even if the parse fails.
static void open_function(sl_parser *self, uint32_t line) {
  sl_function *function = sl_allocate_temporary_memory(self, sizeof *function);
  function->outer = self->function;
  function->first_local = self->locals.count;
  function->first_variable = self->variables.count;
  function->first_jump = self->jumps.count;
  function->first_child = self->children.count;
  self->function = function;
  self->name_hint = nullptr;

  function->strings = sl_check_allocation(&self->lexer, sl_table_new(self->state, 0, 0));
  sl_prototype *prototype = sl_allocate_temporary_memory(self, sizeof *prototype);
  function->root =
      sl_check_allocation(&self->lexer, sonde_root_new(self->lexer.frame, self->source));
  *prototype = (sl_prototype){
      .root = function->root,
      .next = self->state->prototypes,
      .chunk_name = self->chunk_name,
      .first_line = line,
      .source_size = self->source_size,
      .local_name_map = self->local_name_map,
  };
  function->prototype = self->state->prototypes = prototype;
  sl_account_memory(self, &prototype->tree_size, ROOT_OVERHEAD_SIZE);
}

static void reject_unresolved_jumps(sl_parser *self) {
  const sl_function *function = self->function;
  const sl_jump *jump = nullptr;
  while (self->jumps.count > function->first_jump) {
    const sl_jump *earlier = &self->jumps.items[--self->jumps.count];
    if (!earlier->node->label) jump = earlier;
  }
  if (function->invalid_break_line &&
      (!jump || function->invalid_break_line <= jump->node->node.line)) {
    sl_raise_semantic_error(&self->lexer, "break outside loop at line %u",
                            function->invalid_break_line);
  }
  if (jump) {
    sl_raise_semantic_error(&self->lexer, "no visible label '%s' for <goto> at line %u",
                            jump->name->bytes, jump->node->node.line);
  }
}

// Pops the current function's items from a parser stack, and returns a copy in the root's arena.
static void *move_items_to_root(sl_parser *self, const void *items, size_t size, uint32_t first,
                                uint32_t *end, uint32_t *count) {
  *count = *end - first;
  *end = first;
  void *copy = sl_allocate_root_memory(self, *count * size);
  return *count ? memcpy(copy, (const char *)items + first * size, *count * size) : copy;
}

#define MOVE_ITEMS_TO_ROOT(self, stack, first, taken) \
  move_items_to_root(self, (stack).items, sizeof *(stack).items, first, &(stack).count, taken)

static void fill_prototype(sl_parser *self) {
  const sl_function *function = self->function;
  sl_prototype *prototype = function->prototype;
  prototype->variables = MOVE_ITEMS_TO_ROOT(self, self->variables, function->first_variable,
                                            &prototype->variable_count);
  prototype->children =
      MOVE_ITEMS_TO_ROOT(self, self->children, function->first_child, &prototype->child_count);

  if (function->outer_constants.count > 0) {
    prototype->outer_constants = MOVE_ITEMS_TO_ROOT(self, self->function->outer_constants, 0,
                                                    &prototype->outer_constant_count);
  }

  prototype->capture_count = function->captures.count;
  prototype->captures =
      sl_allocate_root_memory(self, prototype->capture_count * sizeof(sl_capture));
  for (uint32_t i = 0; i < prototype->capture_count; i++) {
    prototype->captures[i] = function->captures.items[i].capture;
  }
  prototype->string_count = function->strings->shape->count;
  prototype->strings = sl_allocate_root_memory(self, prototype->string_count * sizeof(sl_string *));
  for (uint32_t i = 0; i < prototype->string_count; i++) {
    prototype->strings[i] = sl_as_string(sl_get_field(&function->strings->values[i]));
  }
}

static sl_prototype *close_function(sl_parser *self, sl_block *body, const char *name,
                                    uint32_t parameter_count) {
  reject_unresolved_jumps(self);
  fill_prototype(self);
  const sl_function *function = self->function;
  sl_prototype *prototype = function->prototype;
  sonde_root_info info = {
      .name = name,
      .start = body->node.base.start,
      .length = body->node.base.length,
      .body = &body->node.base,
      .slot_count = function->slot_count,
      .parameter_count = parameter_count,
      .is_variadic = function->is_variadic,
      .data = prototype,
  };
  SL_STACK_PUSH(self, self->parsed_functions, ((sl_parsed_function){function->root, info}));
  self->function = function->outer;
  return prototype;
}

static void add_parameter(sl_parser *self, sl_string *name, sl_block *body) {
  uint32_t variable = sl_declare_local(self, name, 0);
  sl_activate_local(self, variable, SL_NO_ATTRIBUTE, &body->boxes);
  self->variables.items[variable].start = body->node.base.start;
}

static void parse_parameters(sl_parser *self, sl_block *body, bool is_method) {
  sl_prototype *prototype = self->function->prototype;
  prototype->is_method = is_method;
  prototype->parameters_start = self->lexer.token.start;
  prototype->parameters_line = self->lexer.token.line;
  if (is_method) {
    sl_string *name =
        sl_check_allocation(&self->lexer, sl_string_new(self->state, "self", strlen("self")));
    add_parameter(self, sl_retain_string(self, name), body);
  }
  sl_expect_token(self, '(');
  for (bool has_more = sl_get_token_type(self) != ')'; has_more;) {
    if (sl_accept_token(self, SL_TOKEN_DOTS)) {
      self->function->is_variadic = true;
      break;
    }
    if (sl_get_token_type(self) != SL_TOKEN_NAME)
      sl_raise_syntax_error(&self->lexer, "<name> or '...' expected");
    add_parameter(self, sl_expect_local_name(self), body);
    has_more = sl_accept_token(self, ',');
  }
  sl_expect_token(self, ')');
  body->node.top = self->function->top;
}

sonde_node *sl_parse_function(sl_parser *self, const sl_token *keyword, const char *name,
                              bool is_method) {
  uint32_t call_count = self->call_count;
  open_function(self, keyword->line);
  sl_block *body = sl_create_hidden_node(self, &sl_function_kind, keyword->start);
  sl_scope scope;
  sl_open_scope(self, &scope, false);
  parse_parameters(self, body, is_method);
  uint32_t parameter_count = self->function->top;
  sl_parse_statements(self);
  sl_close_scope(self, &body->statements);
  self->function->prototype->last_line = self->lexer.token.line;
  body->node.line = self->lexer.token.line;
  sl_expect_closing_token(self, SL_TOKEN_END, keyword);
  sl_extend_section(self, &body->node.base);
  sl_prototype *prototype = close_function(self, body, name, parameter_count);
  self->call_count = call_count; // creating a closure does not run the calls in its body

  SL_STACK_PUSH(self, self->children, prototype);
  sl_make_closure *closure = sl_create_node(self, &sl_closure_kind, keyword->start);
  size_t size = prototype->capture_count * sizeof(sl_capture);
  closure->node.base.tags |= SL_TAG_LINE; // The closure is created on the line of its `end`.
  closure->root = prototype->root;
  closure->capture_count = prototype->capture_count;
  closure->captures = memcpy(sl_allocate_root_memory(self, size), prototype->captures, size);
  return &closure->node.base;
}

static sl_string *create_local_name_map(sl_parser *self) {
  // Add SL_MAX_SHORT_STRING bytes so that the map is a long string, which is not interned and can
  // be modified.
  size_t size = self->lexer.length / 8 + 1 + SL_MAX_SHORT_STRING;
  sl_string *map =
      sl_check_allocation(&self->lexer, sl_string_new_uninitialized(self->state, size));
  memset(map->bytes, 0, size);
  return map;
}

static sonde_value parse_chunk(sl_parser *self) {
  if (!sl_reserve_results(self->state, SL_LIST_RESULT_CAPACITY))
    sl_check_allocation(&self->lexer, nullptr);
  self->local_name_map = create_local_name_map(self);
  self->source_size = sl_allocate_temporary_memory(self, sizeof *self->source_size);
  open_function(self, 0);
  sl_account_memory(self, self->source_size, self->lexer.length);
  sl_function *function = self->function;
  function->prototype->parameters_start = self->lexer.cursor;
  function->is_variadic = true;
  sl_capture environment = {.name = self->state->names[SL_NAME_ENV], .is_local = true};
  SL_STACK_PUSH(self, function->captures, ((sl_capture_entry){.capture = environment}));

  sl_advance_token(&self->lexer);
  sl_block *body = sl_create_hidden_node(self, &sl_function_kind, 0);
  sl_parse_block(self, &body->statements);
  body->node.line = self->lexer.previous.line;
  sl_expect_token(self, SL_TOKEN_EOF);
  body->node.base.length = self->lexer.length;
  const sl_prototype *prototype = close_function(self, body, "(main)", 0);
  if (self->is_outline) return sonde_pointer(SL_LIGHT_USERDATA, prototype);

  sl_closure *closure = sl_check_allocation(&self->lexer, sl_closure_new(self->state, prototype));
  closure->cells[0] =
      sl_check_allocation(&self->lexer, sl_cell_new(self->state, sl_get_globals(self->state)));
  // The main function is last in `parsed_functions`, but is published first.
  for (uint32_t i = 0, count = self->parsed_functions.count; i < count; i++) {
    const sl_parsed_function *parsed = &self->parsed_functions.items[(i + count - 1) % count];
    if (sonde_root_publish(parsed->root, &parsed->info) != SONDE_OK) {
      sl_check_allocation(&self->lexer, nullptr);
    }
  }
  return sonde_pointer(SL_CLOSURE, closure);
}

static sonde_value parse_chunk_protected(sl_parser *self) {
  if (setjmp(self->lexer.error_jump)) return sonde_complete(SONDE_ERROR, SL_TRY(self->lexer.error));
  return parse_chunk(self);
}

typedef struct parse_call {
  sl_parser *parser;
  sonde_value result;
} parse_call;

static void run_parse_call(void *data) {
  parse_call *call = data;
  call->result = parse_chunk_protected(call->parser);
}

// The parser recurses without stack checks, and a host may load a chunk on a small C stack.
static sonde_value parse_chunk_on_native_stack(sl_parser *self) {
  parse_call call = {.parser = self};
  if (sonde_run_on_native_stack(self->lexer.frame, run_parse_call, &call)) return call.result;
  self->lexer.error = sl_string_to_value(self->state->names[SL_NAME_NO_MEMORY]);
  return sonde_complete(SONDE_ERROR, self->lexer.error);
}

typedef enum parse_goal { BUILD_CLOSURE, BUILD_OUTLINE, CHECK_PREFIX } parse_goal;

static sonde_value parse_source(sonde_frame *frame, sonde_source *source, sl_string *chunk_name,
                                bool is_file, parse_goal goal) {
  const sonde_source_info *info = sonde_source_describe(source);
  sl_parser self = {
      .lexer = {.frame = frame,
                .chunk_name = chunk_name,
                .text = info->text,
                .length = (uint32_t)info->length,
                .line = 1},
      .state = sl_get_state(frame),
      .source = source,
      .chunk_name = chunk_name,
      .is_outline = goal != BUILD_CLOSURE,
  };
  if (is_file && info->text[0] == '#') self.lexer.cursor = (uint32_t)strcspn(info->text, "\n");
  sonde_value result = parse_chunk_on_native_stack(&self);
  sl_heap_remove_external_size(&self.state->heap, self.unused_reservation);
  sonde_release_memory(frame->thread, self.unused_reservation);
  if (goal != CHECK_PREFIX || sonde_is_abrupt(self.lexer.error)) return result;

  // No byte after `lexer.cursor` can change a token that was already scanned, so appending text
  // cannot remove a syntax error detected before the end of the source.
  bool is_syntax_error = sonde_is_abrupt(result) &&
                         sl_as_string(self.lexer.error) != self.state->names[SL_NAME_NO_MEMORY];
  return sonde_boolean(is_syntax_error && self.lexer.cursor < self.lexer.length);
}

sonde_value sl_parse_source(sonde_frame *frame, sonde_source *source, sl_string *chunk_name,
                            bool is_file) {
  return parse_source(frame, source, chunk_name, is_file, BUILD_CLOSURE);
}

sonde_value sl_parse_outline(sonde_frame *frame, sonde_source *source, sl_string *chunk_name) {
  return parse_source(frame, source, chunk_name, true, BUILD_OUTLINE);
}

sonde_value sl_has_permanent_syntax_error(sonde_frame *frame, sonde_source *source) {
  // The message is discarded, so any string can serve as the chunk name.
  return parse_source(frame, source, sl_get_state(frame)->names[SL_NAME_NIL], false, CHECK_PREFIX);
}
