// The graphs that the host generates: ASTs and the call graph. The caller holds the tree lock.
#ifndef SONDE_COMPILER_DUMP_AST_GRAPH_H
#define SONDE_COMPILER_DUMP_AST_GRAPH_H

#include "compiler/inlining.h"
#include <stdio.h>

typedef struct sonde__description {
  char text[400];
} sonde__description;

// sonde__describe_unit returns a description such as "loop in f (app.lua:12)", and
// sonde__describe_node one such as "'+' at app.lua:12:9". Each description is printable and may be
// truncated.
sonde__description sonde__describe_unit(const sonde_root *root, sonde__loop *loop);
sonde__description sonde__describe_node(const sonde_root *root, const sonde_node *node);

// Encodes the unit's tree, each inlined tree and the call graph. Returns false on allocation
// failure.
[[nodiscard]] bool sonde__encode_trees(FILE *out, const sonde__unit *unit,
                                       const sonde__inlining_plan *plan);

#endif
