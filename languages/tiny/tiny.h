// Tiny's internal declarations. Read nodes.c first, then language.c and parser/parser.h.
#ifndef TINY_H
#define TINY_H

#include <pthread.h>
#include <sonde/ffi.h>

enum { TINY_STRING = SONDE_FIRST_LANGUAGE_TYPE, TINY_FUNCTION, TINY_NATIVE, TINY_RECORD };

enum { TINY_TAG_HALT = SONDE_FIRST_OWN_TAG }; // Debuggers suspend at a statement with this tag.

typedef struct tiny_string {
  const char *bytes; // NUL-terminated, for native calls
  size_t length;
  struct tiny_string *next; // link in `tiny_state.strings`; unused for literals
} tiny_string;

// Debug information for a variable, which is in scope from source offset `start` to `end`.
typedef struct tiny_variable {
  struct tiny_variable *prev, *next;
  uint32_t slot, start, end;
  char name[];
} tiny_variable;

// A root's `data`, and its entry in `tiny_state.roots`. Allocated in the root's arena.
typedef struct tiny_root {
  sonde_root *root;
  struct tiny_root *next;
  tiny_variable *variables;        // ordered from the innermost scope outward
  const sonde_node *location_node; // for a debugger expression: the node whose scope it uses
} tiny_root;

// A builtin, or a function defined by the host.
typedef struct tiny_native {
  const char *name;
  sonde_native_fn *function;
  sonde_c_type *signature; // `signature` and `address` are set only for host functions
  sonde_c_function *address;
  const struct tiny_native *next;
} tiny_native;

// Per-context state, which owns everything that is freed with the context.
typedef struct tiny_state {
  pthread_mutex_t mutex; // guards the other fields
  tiny_root *roots;
  const tiny_native *natives;
  tiny_string *strings;
  size_t string_bytes;
} tiny_state;

typedef enum tiny_operator {
  TINY_EQUAL,
  TINY_NOT_EQUAL,
  TINY_LESS,
  TINY_LESS_EQUAL,
  TINY_GREATER,
  TINY_GREATER_EQUAL,
  TINY_ADD,
  TINY_SUBTRACT,
  TINY_MULTIPLY,
  TINY_DIVIDE,
  TINY_REMAINDER,
} tiny_operator;

typedef struct tiny_constant_node {
  sonde_node base;
  sonde_value value;
} tiny_constant_node;

typedef struct tiny_variable_node {
  sonde_node base;
  uint32_t slot;
  sonde_child value; // empty in a node that reads the variable
} tiny_variable_node;

typedef struct tiny_binary_node {
  sonde_node base;
  tiny_operator operation;
  sonde_child left, right;
} tiny_binary_node;

typedef struct tiny_call_node {
  sonde_node base;
  sonde_root *callee; // exactly one of `callee` and `native` is set
  const tiny_native *native;
  uint32_t first_call_slot; // index of the slot for the function value; the arguments follow
  sonde_children arguments;
  sonde_call_site call_site;
} tiny_call_node;

typedef struct tiny_block_node {
  sonde_node base;
  sonde_children statements;
} tiny_block_node;

typedef struct tiny_if_node {
  sonde_node base;
  sonde_child condition, then_branch, else_branch; // `else_branch` may be empty
} tiny_if_node;

// The node of a `print`, `return` or `exit` statement.
typedef struct tiny_command_node {
  sonde_node base;
  sonde_child operand;
} tiny_command_node;

extern const sonde_kind tiny_constant, tiny_read, tiny_write, tiny_binary, tiny_call, tiny_block,
    tiny_if, tiny_break, tiny_print, tiny_return, tiny_exit;

sonde_value tiny_parse_source(sonde_frame *base, sonde_source *source);
sonde_section tiny_find_comment(sonde_source *source, uint32_t offset);

// Calls the guest function `function` from C.
sonde_value tiny_call_function(sonde_frame *frame, sonde_value function,
                               const sonde_value *arguments, size_t count);

// The maximum number of variables in scope at once.
static constexpr uint32_t TINY_MAX_VARIABLES = 200;

// The location at which a debugger expression is evaluated, and the variables in scope there,
// outermost first.
typedef struct tiny_location {
  const sonde_source *program; // nullptr in a frame without a root
  const sonde_node *node;
  const tiny_variable *variables[TINY_MAX_VARIABLES];
  uint32_t variable_count;
} tiny_location;

// Parses the expression at `offset` as a function whose parameters are the variables of `location`.
sonde_value tiny_parse_source_at_location(sonde_frame *base, sonde_source *source, uint32_t offset,
                                          const tiny_location *location);

// Debugger callbacks of `sonde_language`.
void tiny_visit_variables(sonde_frame *frame, const sonde_node *node, sonde_variable_fn *visit,
                          void *data);
void tiny_describe_value(void *state, sonde_value value, sonde_value_info *out);
void tiny_visit_members(void *state, sonde_value value, size_t first, size_t count,
                        sonde_member_fn *visit, void *data);
sonde_value tiny_evaluate_source_in_frame(sonde_frame *base, sonde_frame *frame,
                                          const sonde_node *node, sonde_source *source);

// Returns the function named `name` in `program`, or the most recently parsed function of that name
// if `program` is nullptr. Returns nullptr if there is none.
sonde_root *tiny_find_function(tiny_state *state, const sonde_source *program, const char *name,
                               size_t length);

// tiny_value_to_string returns the printed form of `value`. It formats numbers into `buffer`.
static constexpr size_t TINY_NUMBER_BUFFER_SIZE = sizeof "-9223372036854775808";
tiny_string tiny_value_to_string(sonde_value value, char buffer[static TINY_NUMBER_BUFFER_SIZE]);

const char *tiny_get_type_name(sonde_value value);
bool tiny_are_values_equal(sonde_frame *frame, sonde_value left, sonde_value right);

// Counts the steps for processing `length` bytes toward the step budget. If the budget is exceeded,
// the program is terminated at its next step or safepoint poll.
void tiny_count_byte_steps(sonde_frame *frame, size_t length);

// Returns a new string that concatenates the printed forms of `left` and `right`, or raises an
// error at the frame's current node.
sonde_value tiny_concatenate_values(sonde_frame *frame, sonde_value left, sonde_value right);

// Returns a new string or record, according to `type`, with a copy of `bytes`, or raises an error
// at the frame's current node.
sonde_value tiny_copy_bytes(sonde_frame *frame, uint8_t type, const void *bytes, size_t length);

extern const sonde_marshaller tiny_marshaller;
const tiny_native *tiny_find_native(tiny_state *state, const char *name,
                                    size_t length); // returns nullptr if not found
void tiny_free_natives(tiny_state *state);

// static, so it is usable when allocation fails
extern const tiny_string tiny_out_of_memory_message;

// Returns the string "FILE:LINE: MESSAGE" for `section`, for use as an error payload.
sonde_value tiny_format_error(sonde_frame *frame, sonde_section section, const char *message);

// Raises an error at the frame's current node.
sonde_value tiny_raise_error(sonde_frame *frame, const char *message);

#endif
