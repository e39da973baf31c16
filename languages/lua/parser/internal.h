// Internal declarations of the single-pass recursive descent parser:
//
//   parser.c        functions and the main chunk
//   statements.c    statements
//   expressions.c   expressions
//   assignment.c    assignments, and the read order of captured variables
//   constructor.c   table constructors
//   scopes.c        variables and upvalues
//   blocks.c        blocks, labels and <close> variables
//   build.c         shared helpers for tokens, allocation and node construction
#ifndef SL_PARSER_INTERNAL_H
#define SL_PARSER_INTERNAL_H

#include "core/hook.h"
#include "nodes/nodes.h"
#include "parser/lexer.h"

// A growable array in the Lua heap. Most instances are stacks shared by all functions being parsed:
// each function or block owns the items from its start index. Like all temporary parser memory, the
// storage is unrooted and needs no cleanup after a syntax error. No collection runs during a parse.
#define SL_STACK(type) \
  struct {             \
    type *items;       \
    uint32_t count;    \
    uint32_t capacity; \
  }
#define SL_STACK_PUSH(parser, stack, item)                                           \
  __extension__({                                                                    \
    typeof(*(stack).items) pushed_item = (item);                                     \
    if ((stack).count == (stack).capacity) {                                         \
      (stack).items = sl_grow_parser_stack(parser, (stack).items, &(stack).capacity, \
                                           sizeof(typeof(pushed_item)));             \
    }                                                                                \
    (stack).items[(stack).count++] = pushed_item;                                    \
  })

typedef enum sl_attribute : uint8_t { SL_NO_ATTRIBUTE, SL_CONST, SL_CLOSE } sl_attribute;

// A node that must be rewritten if the variable that it uses is captured.
typedef struct sl_use {
  struct sl_use *next;
  sonde_node *node;
  const sonde_kind *boxed_kind; // the node's new kind, or nullptr to apply sl_defer_local_read
} sl_use;

typedef struct sl_local {
  uint32_t variable; // index into `sl_parser.variables`
  sl_attribute attribute;
  sonde_value constant; // valid if the variable has `is_folded` set
  sl_use *uses;
  sl_boxes *boxes; // the declaring node's box list, or nullptr if that node is in `uses`
} sl_local;

typedef struct sl_label {
  sl_string *name;
  uint32_t line, number;
  uint32_t statement; // index in `sl_parser.nodes` of the statement that follows the label
  uint32_t local_count;
  uint16_t top;
  bool is_used, has_backward_jump;
  bool is_trailing; // true if only labels follow this label in its block
} sl_label;

// A forward goto, which is pending until `node->label` is set.
typedef struct sl_jump {
  sl_goto *node;
  sl_string *name;
  uint32_t local_count; // number of locals that were in scope at the goto and still are
  int64_t previous;     // index of the previous pending goto with the same name, or -1
} sl_jump;

typedef struct sl_scope {
  struct sl_scope *outer; // the enclosing scope in the same function
  uint32_t first_local, first_label, first_jump, first_statement, first_closing;
  uint16_t top;
  bool is_loop;     // this scope or an enclosing scope is a loop
  bool has_closing; // this scope or an enclosing scope has a to-be-closed value
} sl_scope;

// The scope of a <close> variable, which contains the statements from index `statement` onward.
typedef struct sl_closing {
  sl_block *node;
  uint32_t statement, first_label;
} sl_closing;

typedef struct sl_capture_entry {
  sl_capture capture;
  bool is_read_only;
} sl_capture_entry;

static constexpr int SL_MAX_LOCALS = 200;
static constexpr int SL_MAX_UPVALUES = 255;
static constexpr int SL_MAX_SLOTS = 60000;

typedef struct sl_function {
  struct sl_function *outer;
  sl_prototype *prototype;
  sonde_root *root;
  sl_scope *scope;
  sl_table *strings; // the set of strings that the function references
  // `last_labels` maps a name to the index of its most recent label, and `last_jumps` maps a name
  // to the index of its most recent pending goto. Each table is nullptr until first used.
  sl_table *last_labels, *last_jumps;
  uint32_t first_local, first_variable, first_jump, first_child;
  uint32_t label_count;
  uint32_t invalid_break_line; // line of the first `break` outside a loop, or 0
  uint16_t top, slot_count;
  bool is_variadic;
  SL_STACK(sl_capture_entry) captures;
  SL_STACK(sl_outer_constant) outer_constants;
} sl_function;

// A completely parsed function, which is published only if the entire chunk parses.
typedef struct sl_parsed_function {
  sonde_root *root;
  sonde_root_info info;
} sl_parsed_function;

typedef struct sl_parser {
  sl_lexer lexer;
  sl_state *state;
  sonde_source *source;
  sl_string *chunk_name;
  size_t *source_size;       // shared by all prototypes as `sl_prototype.source_size`
  sl_string *local_name_map; // shared by all prototypes as `sl_prototype.local_name_map`
  size_t unused_reservation; // budget bytes reserved but not yet attributed to a prototype
  sl_function *function;     // the innermost function being parsed
  sl_table *long_strings;    // deduplicates long strings; nullptr until first used
  bool is_outline;           // if true, the parsed roots are not published
  uint32_t nesting;
  uint32_t marked_line; // line of the last statement, or of the last expression with SL_TAG_LINE
  uint32_t call_count;  // calls parsed so far; detects whether an expression contains a call
  const sonde_node *parenthesized; // the most recent parenthesized expression
  const char *name_hint;           // the name for the next expression, if it is a function

  SL_STACK(sonde_node *) nodes; // items of the lists and blocks being parsed
  SL_STACK(sl_local) locals;    // the locals in scope
  SL_STACK(sl_variable) variables;
  SL_STACK(sl_label) labels;
  SL_STACK(sl_jump) jumps;
  SL_STACK(sl_closing) closings;
  SL_STACK(sl_prototype *) children;
  SL_STACK(sl_parsed_function) parsed_functions;
} sl_parser;

// build.c

// Grows the storage of a full SL_STACK whose items are `size` bytes, and returns the new storage.
void *sl_grow_parser_stack(sl_parser *self, void *items, uint32_t *capacity, size_t size);

// Reserves `size` bytes of off-heap memory from the budget, and adds `size` to `*total_size`, which
// is a prototype's `tree_size` or `source_size`.
void sl_account_memory(sl_parser *self, size_t *total_size, size_t size);

// Both functions return `size` zeroed bytes. sl_allocate_root_memory uses the arena of the current
// function's root. sl_allocate_temporary_memory uses the Lua heap, and its result is valid until
// the next garbage collection.
void *sl_allocate_root_memory(sl_parser *self, size_t size);
void *sl_allocate_temporary_memory(sl_parser *self, size_t size);

SONDE_INLINE int sl_get_token_type(const sl_parser *self) {
  return self->lexer.token.type;
}

bool sl_accept_token(sl_parser *self, int type);
void sl_expect_token(sl_parser *self, int type);
void sl_expect_closing_token(sl_parser *self, int type, const sl_token *opening);
sl_string *sl_expect_name(sl_parser *self);
// sl_mark_local_name records that the token at `offset` names a local variable or a label.
// sl_expect_local_name consumes and marks such a token.
void sl_mark_local_name(sl_parser *self, uint32_t offset);
sl_string *sl_expect_local_name(sl_parser *self);
[[noreturn]] void sl_raise_limit_error(sl_parser *self, const sl_function *function,
                                       const char *item_name, int limit);

void sl_enter_nesting_level(sl_parser *self);
sonde_node *sl_leave_nesting_level(sl_parser *self, sonde_node *node);

// Returns `node`, wrapped in a stack check once every LINKS_PER_CHECK values of `chain_index`. Use
// it for left-associative chains, which deepen the AST without syntactic nesting.
sonde_node *sl_add_chain_check(sl_parser *self, sonde_node *node, uint32_t chain_index);

// Reserves `count` slots, and returns the index of the first.
uint16_t sl_reserve_slots(sl_parser *self, uint32_t count);

// sl_create_node creates a node that spans from `start` through the last consumed token and has
// that token's line. The node's `top` and `slot` are the first free slot. sl_create_hidden_node
// differs only in that the node has no source section.
void *sl_create_node(sl_parser *self, const sonde_kind *kind, uint32_t start);
void *sl_create_hidden_node(sl_parser *self, const sonde_kind *kind, uint32_t start);
// Extends the section of `node` through the last consumed token.
void sl_extend_section(const sl_parser *self, sonde_node *node);

sonde_node *sl_create_constant_node(sl_parser *self, sonde_value value, uint32_t start);
sonde_node *sl_create_temporary_node(sl_parser *self, uint16_t slot, const sonde_node *origin);
sonde_node *sl_create_store_node(sl_parser *self, uint16_t slot, sonde_node *value);
sonde_node *sl_create_field_access_node(sl_parser *self, sonde_node *object, sl_string *name,
                                        uint32_t start);
sonde_node *sl_create_index_access_node(sl_parser *self, sonde_node *object, sonde_node *key,
                                        uint32_t start);
sonde_node *sl_create_loop_node(sl_parser *self, sl_node *iteration);

// Adds SONDE_TAG_CONSTANT_CONDITION to `branch` if `condition` is a constant or its negation.
void sl_tag_constant_condition(sonde_node *branch, const sonde_node *condition);

// Adds `string` to the current function's string set, which keeps it alive. Returns the
// deduplicated string, which the caller must use instead of `string`.
sl_string *sl_retain_string(sl_parser *self, sl_string *string);
void sl_init_cache(sl_field_cache *cache, sl_string *key);

// Moves `self->nodes` from index `first` onward into `list`.
void sl_pop_nodes(sl_parser *self, uint32_t first, sonde_children *list);

// `node` must be the most recently parsed expression. sl_unwrap_expression returns it without stack
// check wrappers, or nullptr if it was parenthesized. sl_enable_multiple_results makes a call or
// `...` return all its results, and returns false for any other expression.
sonde_node *sl_unwrap_expression(const sl_parser *self, sonde_node *node);
bool sl_enable_multiple_results(const sl_parser *self, sonde_node *node);

// scopes.c

// sl_declare_local declares the variable `name` and returns its index in `self->variables`.
// `pending` is the number of variables that are declared but not yet active. sl_activate_local
// assigns the next slot to `variable` and brings it into scope.
uint32_t sl_declare_local(sl_parser *self, sl_string *name, uint32_t pending);
void sl_activate_local(sl_parser *self, uint32_t variable, sl_attribute attribute, sl_boxes *boxes);
// Marks the most recently activated local as constant-folded if it is <const> and `value` is a
// constant node.
void sl_fold_last_local(sl_parser *self, const sonde_node *value);
void sl_end_locals(sl_parser *self, uint32_t first_local);
sl_local *sl_find_local(const sl_parser *self, uint16_t slot);
void sl_add_use(sl_parser *self, sl_local *local, sonde_node *node, const sonde_kind *boxed_kind);
sonde_node *sl_create_variable_node(sl_parser *self, sl_string *name, uint32_t start);

// blocks.c

void sl_open_scope(sl_parser *self, sl_scope *scope, bool is_loop);
void sl_parse_statements(sl_parser *self);
// Closes the innermost scope, and moves its statements into `statements`, which may be nullptr if
// the scope has none.
void sl_close_scope(sl_parser *self, sonde_children *statements);
void sl_parse_block(sl_parser *self, sonde_children *statements);
bool sl_is_block_end(const sl_parser *self);
void sl_begin_closing_scope(sl_parser *self, uint16_t slot);
sonde_node *sl_parse_goto(sl_parser *self);
void sl_parse_labels(sl_parser *self);

// assignment.c

// Records that `node` reads the local `operand` before it evaluates a call; see assignment.c.
void sl_record_early_read(sl_parser *self, sonde_node *node, const sonde_node *operand);
void sl_defer_local_read(sl_parser *self, sonde_node *node);
sonde_node *sl_parse_assignment(sl_parser *self, sonde_node *first_target, uint32_t calls_before);
sonde_node *sl_create_assignment_node(sl_parser *self, sonde_node *target, sonde_node *value);

// Statements and expressions

void sl_parse_statement(sl_parser *self);
sonde_node *sl_parse_expression(sl_parser *self);
sonde_node *sl_parse_suffixed_expression(sl_parser *self);
sonde_node *sl_parse_constructor(sl_parser *self);

// Parses an expression list into `list`, reserving one slot per expression; the caller releases the
// slots. If `unwraps_single` and the list has one expression, returns that expression without
// enabling multiple results, and leaves `list` unchanged. Otherwise returns nullptr.
sonde_node *sl_parse_values(sl_parser *self, sl_list *list, bool unwraps_single);

// Parses a function from its parameter list through `end`, and returns the node that creates its
// closure. `keyword` is the `function` token.
sonde_node *sl_parse_function(sl_parser *self, const sl_token *keyword, const char *name,
                              bool is_method);

#endif
