// The common header of Lua's AST nodes. See nodes/nodes.h for the node kinds.
//
// Slots are allocated in stack order. A node's `top` is the first free slot while the node itself
// makes a call, such as to a metamethod; the collector scans the slots below it. A node that must
// root a value while a later operand is evaluated stores it in `slot`, which is below that
// operand's `top`.
#ifndef SL_NODE_H
#define SL_NODE_H

#include "core/object.h"

typedef struct sl_node {
  sonde_node base;
  uint32_t line;
  uint16_t top;
  uint16_t slot; // a variable's slot, an upvalue index, or the node's first temporary slot
} sl_node;

#endif
