// The structs and kinds of Lua's AST nodes, which the parser builds. See core/node.h for their
// common header and slot allocation.
#ifndef SL_NODES_H
#define SL_NODES_H

#include "core/node.h"
#include "core/table.h"

// An expression list. If `is_open`, the last expression expands to all its results.
typedef struct sl_list {
  sonde_children items;
  bool is_open;
} sl_list;

// The slots of newly declared variables that closures capture. Each is boxed in a cell.
typedef struct sl_boxes {
  uint16_t *slots;
  uint32_t count;
} sl_boxes;

// Node kinds for variable access. A captured local is boxed: the parser changes the kinds of its
// nodes when its scope ends. A read is a plain sl_node, and a write is an sl_unary.
extern const sonde_kind sl_local_kind, sl_boxed_kind, sl_upvalue_kind;
extern const sonde_kind sl_set_local_kind, sl_set_boxed_kind, sl_set_upvalue_kind;
extern const sonde_kind sl_new_boxed_kind; // declares a boxed variable
// declares a boxed local function, which may capture itself
extern const sonde_kind sl_new_boxed_function_kind;

typedef struct sl_constant {
  sl_node node;
  sonde_value value;
} sl_constant;
extern const sonde_kind sl_constant_kind;

// Reads a temporary slot that holds the value of `origin`.
typedef struct sl_temporary {
  sl_node node;
  const sonde_node *origin;
} sl_temporary;
extern const sonde_kind sl_temporary_kind;

typedef struct sl_unary {
  sl_node node;
  sonde_child operand;
} sl_unary;
extern const sonde_kind sl_not_kind, sl_length_kind;
extern const sonde_kind sl_stack_check_kind; // checks the C stack in a very deep AST

typedef struct sl_binary {
  sl_node node;
  sonde_child left, right;
} sl_binary;
extern const sonde_kind sl_equal_kind, sl_unequal_kind, sl_less_kind, sl_less_equal_kind,
    sl_greater_kind, sl_greater_equal_kind, sl_and_kind, sl_or_kind;
extern const sonde_kind sl_get_index_kind;
extern const sonde_kind sl_comma_kind; // evaluates `left` for its side effects, and returns `right`

// An arithmetic or bitwise operator node. A unary operator uses only `operands.left`, which has the
// same offset as `sl_unary.operand`.
typedef struct sl_arithmetic_node {
  sl_binary operands;
  sonde_call_site site; // the call site for metamethods
} sl_arithmetic_node;
extern const sonde_kind sl_arithmetic_kinds[SL_NAME_SHR - SL_NAME_ADD + 1];
extern const sonde_kind sl_negate_kind, sl_complement_kind;

typedef struct sl_concat {
  sl_node node;
  sonde_children parts;
} sl_concat;
extern const sonde_kind sl_concat_kind;

// The inline cache for a short string key; see nodes/inline_cache.h.
typedef struct sl_field_cache {
  sl_string *key;
  sl_shape *shape; // a shared shape that has the key at `index`
  // A shared shape that lacks `key`. A store changes a table with this shape to `shape`.
  sl_shape *shape_without_key;
  uint32_t stable_hash;
  uint32_t index, hint; // the index of `key` in `shape`, and its likely index in other shapes
  uint32_t miss_count;
} sl_field_cache;

typedef struct sl_field_access {
  sl_node node;
  sonde_child object, value; // `value` is used only by sl_set_field_kind
  sl_field_cache cache;
} sl_field_access;
extern const sonde_kind sl_get_field_kind, sl_set_field_kind;

typedef struct sl_set_index {
  sl_node node;
  sonde_child object, key, value;
} sl_set_index;
extern const sonde_kind sl_set_index_kind;

// A table constructor. The record kind creates the table with its final shared `shape`, and
// `field_indices[i]` is the inline field that item i initializes. In the generic kind, item i is an
// array element if `field_indices[i]` is 0, and otherwise an entry: an sl_binary with a key and a
// value.
typedef struct sl_constructor {
  sl_node node;
  sl_list list;
  uint8_t *field_indices;
  sl_shape *shape;
  uint32_t key_count, element_count;

  // The numbers of key fields and array elements that a record constructor preallocates, including
  // those expected to be added later.
  uint32_t capacity, array_capacity;
  const sl_table *last_table; // the last table created; valid until the next collection
  uint64_t collection_count;  // the number of collections when `last_table` was created
} sl_constructor;
extern const sonde_kind sl_record_kind, sl_constructor_kind, sl_entry_kind;

typedef struct sl_make_closure {
  sl_node node;
  sonde_root *root;
  sl_capture *captures; // a copy in the enclosing root's arena, so the JIT treats it as constant
  uint32_t capture_count;
} sl_make_closure;
extern const sonde_kind sl_closure_kind;

// A call node. The callee and the arguments are stored in consecutive slots, starting at
// `node.slot`.
typedef struct sl_call {
  sl_node node;
  sonde_child function; // the callee, or the receiver of a method call
  sl_list arguments;
  bool is_open; // whether the node returns all results instead of only the first
  bool is_tail;
  sl_fast_path_fn *fast_path;
  sonde_call_site site;
} sl_call;

typedef struct sl_method_call {
  sl_call call;
  sl_field_cache cache;
} sl_method_call;
extern const sonde_kind sl_call_kind, sl_method_call_kind;

// sl_vararg_kind returns the first vararg, and sl_varargs_kind returns all varargs. The nodes of
// both kinds are plain sl_nodes.
extern const sonde_kind sl_vararg_kind, sl_varargs_kind;

// A declaration of local variables. It evaluates `values` into `count` slots, starting at
// `node.slot`.
typedef struct sl_declare {
  sl_node node;
  sl_list values;
  uint32_t count;
  sl_boxes boxes;
} sl_declare;
extern const sonde_kind sl_declare_kind;
extern const sonde_kind sl_return_list_kind; // the node is an sl_declare that uses only `values`
extern const sonde_kind sl_return_kind;      // the node is an sl_unary

typedef struct sl_block {
  sl_node node;
  sonde_children statements;
  sl_boxes boxes; // the captured parameters of a function body
} sl_block;
extern const sonde_kind sl_block_kind, sl_function_kind;
extern const sonde_kind sl_closing_kind; // the scope of the <close> variable in `slot`

typedef struct sl_conditional {
  sl_node node;
  sonde_child test;
  sonde_children body, else_body;
} sl_conditional;
extern const sonde_kind sl_if_kind;
extern const sonde_kind sl_while_kind; // executes one iteration of a `while` loop
extern const sonde_kind sl_until_kind; // the `until` test that ends a `repeat` iteration

extern const sonde_kind sl_break_kind; // the node is a plain sl_node

typedef struct sl_goto {
  sl_node node;
  uint32_t label; // the target label's one-based number, unique within the function
} sl_goto;
extern const sonde_kind sl_goto_kind;

// A block with labels, split into one segment per label. If `has_backward_jump`, this node is a
// loop iteration, `slot` holds the label at which it starts, and an sl_label_loop_kind node
// encloses the loop.
typedef struct sl_labels {
  sl_node node;
  sonde_children segments;
  uint32_t *labels; // the label number of each segment; 0 for the first
  bool has_backward_jump;
} sl_labels;
extern const sonde_kind sl_labels_kind;
extern const sonde_kind sl_label_loop_kind; // the node is an sl_unary

// The hidden slots of numeric and generic `for` loops, relative to `slot`. The loop variables
// follow.
enum { SL_FOR_COUNTER, SL_FOR_LAST, SL_FOR_STEP, SL_NUMERIC_SLOTS };
enum {
  SL_FOR_FUNCTION,
  SL_FOR_STATE,
  SL_FOR_CONTROL,
  SL_FOR_CLOSING,
  SL_FOR_MODE,
  SL_GENERIC_SLOTS
};

typedef struct sl_for {
  sl_node node;
  sl_list values;
  sonde_child loop;
} sl_for;
extern const sonde_kind sl_numeric_for_kind, sl_generic_for_kind;

typedef struct sl_iteration {
  sl_node node;
  sonde_children body;
  sl_boxes boxes;
  uint32_t count; // number of loop variables
  int64_t step;   // the step if it is an integer constant, and otherwise 0
  sonde_call_site site;
} sl_iteration;
extern const sonde_kind sl_numeric_iteration_kind, sl_generic_iteration_kind;

#endif
