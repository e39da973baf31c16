// A recursive-descent parser that builds nodes directly, with one root per function. The grammar
// rules are in statements.c and expressions.c.
//
// The parser keeps the first error and then replaces the current token with TINY_END. Grammar rules
// therefore need no failure checks: they terminate at TINY_END, and incomplete trees are never
// published.
#ifndef TINY_PARSER_H
#define TINY_PARSER_H

#include "../tiny.h"
#include "scanner.h"
#include <sonde/array.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

// The parser's record of a function. It is created at the first reference to the function, so that
// a call can precede the definition.
typedef struct tiny_function {
  tiny_token name;
  tiny_root *root_data;
  sonde_root_info info; // `info.body` is nullptr until the definition is parsed
  UT_hash_handle hh;
} tiny_function;

// The state of the function being parsed. Its variables occupy the first slots, followed by the
// outgoing call slots.
typedef struct tiny_scope {
  tiny_function *function;
  tiny_token variables[TINY_MAX_VARIABLES];
  // The source offset at which each variable's scope starts; 0 for a parameter.
  uint32_t scope_starts[TINY_MAX_VARIABLES];
  uint32_t variable_count, call_slot_count;
  uint32_t slot_count; // maximum number of slots in use at once
} tiny_scope;

typedef struct tiny_parser {
  sonde_frame *frame;
  sonde_source *source;
  tiny_token token;      // lookahead token
  uint32_t previous_end; // end offset of the last consumed token
  uint32_t depth;        // upper bound on the tree depth at this position
  tiny_scope *scope;
  const tiny_location *location; // nullptr unless parsing a debugger expression
  tiny_function *functions;      // hash table keyed by name
  sonde_value error;             // the first error, or null
} tiny_parser;

// tokens.c: token consumption and error reporting. The tiny_report_* functions return nullptr, so
// that callers can return their result.

[[gnu::format(printf, 3, 4)]] void *tiny_report_error(tiny_parser *self, uint32_t offset,
                                                      const char *format, ...);
void *tiny_report_out_of_memory(tiny_parser *self);
void *tiny_report_unexpected_token(tiny_parser *self, const char *expected);
bool tiny_has_failed(const tiny_parser *self);

tiny_token tiny_consume_token(tiny_parser *self);
// Consumes the lookahead token and returns true if it equals `text`.
bool tiny_accept_token(tiny_parser *self, const char *text);
void tiny_expect_symbol(tiny_parser *self, char symbol);
tiny_token tiny_expect_name(tiny_parser *self);

// node_builder.c: node construction, in the root of the function being parsed.

// A growable list of nodes. Initialize it with `{}`.
typedef SONDE_ARRAY(sonde_node *) tiny_node_list;

sonde_root *tiny_get_current_root(const tiny_parser *self);

// Creates a node with the fields of `prototype`, and a source section from `start` to the end of
// the last consumed token. Returns nullptr after an error.
sonde_node *tiny_build_node(tiny_parser *self, const sonde_kind *kind, uint32_t start,
                            const void *prototype);
sonde_node *tiny_build_constant(tiny_parser *self, uint32_t start, sonde_value value);

void tiny_append_node(tiny_parser *self, tiny_node_list *list, sonde_node *node);
// Copies `list` into the current root's arena, and frees the storage of `list`.
sonde_children tiny_list_to_children(tiny_parser *self, tiny_node_list *list);

// Adds `levels` to `self->depth`, and reports an error if the sum exceeds MAX_TREE_DEPTH.
void tiny_increase_nesting_depth(tiny_parser *self, uint32_t levels);

// slots.c: slot allocation, in stack order. The uint32_t results are slot indexes.

uint32_t tiny_declare_variable(tiny_parser *self, tiny_token name);
uint32_t tiny_find_variable(tiny_parser *self, tiny_token name);

// Ends the scope of the variables in `first_slot` and above, and records them for debuggers.
void tiny_close_scope(tiny_parser *self, uint32_t first_slot);

// tiny_allocate_call_slot allocates one outgoing call slot. tiny_release_call_slots releases the
// call slots at `first_slot` and above.
uint32_t tiny_allocate_call_slot(tiny_parser *self);
void tiny_release_call_slots(tiny_parser *self, uint32_t first_slot);

// functions.c: root lifecycle. Functions with a pointer result return nullptr on error.

tiny_function *tiny_function_new(tiny_parser *self, tiny_token name, uint32_t parameter_count);

// Returns the function named `name`, creating it if this is the first reference.
tiny_function *tiny_find_or_declare_function(tiny_parser *self, tiny_token name,
                                             uint32_t argument_count);

// tiny_find_callee returns the root for a call to `name` with `argument_count` arguments.
// tiny_find_callback returns the root for the expression `&name`.
sonde_root *tiny_find_callee(tiny_parser *self, tiny_token name, uint32_t argument_count);
sonde_root *tiny_find_callback(tiny_parser *self, tiny_token name);

// Sets the body of the function being parsed.
void tiny_set_function_body(tiny_parser *self, sonde_node *body);

// Publishes every root, transfers it to the context, and returns `entry_function` as a value. If an
// error was reported, unloads all roots and returns that error instead.
sonde_value tiny_finish_parse(tiny_parser *self, const tiny_function *entry_function);

// expressions.c

sonde_node *tiny_parse_expression(tiny_parser *self);
// Parses the arguments of a call to `name`. The caller has consumed the `(`.
sonde_node *tiny_parse_call(tiny_parser *self, tiny_token name);

#endif
