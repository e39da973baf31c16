// Maps AST nodes back to the source names of their operands, for error messages and tracebacks.
#ifndef SL_REFERENCES_H
#define SL_REFERENCES_H

#include "core/debug_info.h"

// Implements `sl_state.resolve_operand`. `frame` must be a Lua frame with a current node, and
// `operand` must be a zero-based operand index or SL_CALLEE.
sl_reference sl_resolve_operand(const sonde_frame *frame, int operand);

#endif
