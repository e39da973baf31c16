// Computes the line numbers that a line hook receives for each site.
#ifndef SL_HOOK_LINES_H
#define SL_HOOK_LINES_H

#include "core/state.h"

enum { SL_HOOKED_TAGS = SONDE_TAG_ROOT | SONDE_TAG_STATEMENT | SONDE_TAG_BRANCH | SL_TAG_LINE };

uint32_t sl_get_node_line(const sonde_node *node);

// Returns true if `node` is a statement that assigns a function expression to a variable or field.
// For `function name() end`, the statement's line is the line of the `function` keyword.
bool sl_is_closure_assignment(const sonde_node *node);

// Returns the line to report on entering `site`, or 0 if the first descendant to execute reports it
// instead.
uint32_t sl_get_entry_line(const sonde_site *site);

// Returns the line to report when `node` branches or exits, or 0 if `node` reports none.
uint32_t sl_get_exit_line(const sonde_node *node);

// Returns false for the loop node of a `while` or `repeat` statement. That node is a runtime node,
// not an sl_node, so it cannot be a frame's current node.
bool sl_is_hookable(const sonde_node *node);

// Returns a table whose keys are the lines of `function` that can trigger a line hook, or nil if
// `function` is a native function. Returns an abrupt completion on failure.
sonde_value sl_get_active_lines(sonde_frame *frame, sonde_value function);

#endif
