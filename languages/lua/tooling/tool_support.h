// Lua's implementations of the optional sonde_language operations that tools use.
#ifndef SL_TOOL_SUPPORT_H
#define SL_TOOL_SUPPORT_H

#include "core/object.h"

sonde_value sl_raise_tool_error(sonde_frame *frame, sonde_slot *top, const char *message);
sonde_value sl_run_reentrant_call(sonde_frame *base, sonde_fiber_fn *body, void *data);
void sl_visit_variables(sonde_frame *frame, const sonde_node *node, sonde_variable_fn *visit,
                        void *data);
void sl_visit_globals(void *state, sonde_variable_fn *visit, void *data);

// Returns whether variable `index` of the Lua function in `frame` is in scope at `node`, which may
// be nullptr.
bool sl_is_variable_in_scope(const sonde_frame *frame, const sonde_node *node, uint32_t index);

// Defined in value_members.c.
void sl_get_value_info(void *state, sonde_value value, sonde_value_info *out);
void sl_visit_members(void *state, sonde_value value, size_t first, size_t count,
                      sonde_member_fn *visit, void *data);

// Defined in comments.c.
sonde_section sl_find_comment(sonde_source *source, uint32_t offset);

// Defined in evaluate.c.
sonde_value sl_evaluate_source_in_frame(sonde_frame *base, sonde_frame *frame,
                                        const sonde_node *node, sonde_source *source);

#endif
