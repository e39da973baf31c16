// The compiler's debug graphs, and the handlers that receive them. --dump enables the built-in
// handlers, and an embedder adds others through compiler.h.
//
// Ownership: a handler's arguments are borrowed until it returns.
// Threads:   handlers run on one thread at a time, which may be the compiler thread. No lock is
//            held, but a handler must not enter a context.
// Errors:    a dump handler must report its own errors.
#ifndef SONDE_GRAPH_H
#define SONDE_GRAPH_H

#include <sonde/base.h>
#include <stdio.h>

SONDE_BEGIN_C

typedef enum sonde_graph_type {
  SONDE_GRAPH_TREE,  // the AST of a root or loop, including wrappers
  SONDE_GRAPH_CALLS, // the calls that were considered for inlining
  SONDE_GRAPH_IR,    // the IR after one phase
  SONDE_GRAPH_CODE,  // machine instructions
} sonde_graph_type;

// A name-value attribute of a graph node. Like all strings in a graph, `name` and `value` are valid
// UTF-8 without control characters.
typedef struct sonde_property {
  const char *name, *value;
} sonde_property;

// An input edge points to a value that the node uses. Any other edge points to a successor: a
// child, a callee or a control-flow target.
typedef struct sonde_edge {
  const char *name;
  uint32_t node; // an index into the graph's `nodes`
  bool is_input;
} sonde_edge;

typedef struct sonde_graph_node {
  const char *kind, *label;
  const sonde_property *properties;
  const sonde_edge *edges; // input edges come first
  uint32_t property_count, edge_count;
} sonde_graph_node;

// A basic block: `count` consecutive nodes, starting at index `first`.
typedef struct sonde_block {
  uint32_t first, count;
  const uint32_t *successors; // indexes into the graph's `blocks`
  uint32_t successor_count;
} sonde_block;

typedef struct sonde_graph {
  sonde_graph_type type;
  const char *title;             // for an IR graph, the name of the phase
  bool is_clean;                 // the IR phase should have eliminated all dead code
  const sonde_graph_node *nodes; // nodes[0] is the tree's root or the entry node
  const sonde_block *blocks;     // only in IR and code graphs
  uint32_t node_count, block_count;
} sonde_graph;

// Receives the graphs of each compilation. A compilation is one group, which contains the AST, a
// nested group for each inlined root, the call graph, the IR after each phase, and the machine
// code. Each callback is optional.
typedef struct sonde_dump_handler {
  void (*open_group)(void *data, const char *name);
  void (*write)(void *data, const sonde_graph *graph);
  void (*close_group)(void *data);
  void *data;
} sonde_dump_handler;

// Verifies the IR after each phase. A status other than SONDE_OK fails the compilation with the
// message in `error`.
typedef struct sonde_verify_handler {
  sonde_status (*verify)(void *data, const sonde_graph *graph, sonde_error *error);
  void *data;
} sonde_verify_handler;

// Writes a line such as "'+' at app.lua:12:9" for `node`, which belongs to `root` and is not a
// wrapper.
//
// Ownership: borrows all arguments.
// Threads:   any, while `root` is loaded and is not being changed.
// Errors:    a failed write sets the error indicator of `out`.
void sonde_log_node(const sonde_root *root, const sonde_node *node, FILE *out);

SONDE_END_C

#endif
