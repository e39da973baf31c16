// Value inspection and expression evaluation for tools.
#include "runtime/context.h"
#include <sonde/inspect.h>

sonde_value_info sonde_value_get_info(const sonde_frame *frame, sonde_value value) {
  const sonde_language *language = sonde__get_context_thread(frame)->thread.language;
  sonde_value_info info = {};
  if (language->describe) {
    language->describe(frame->thread->state, value, &info);
  } else {
    info.is_true = value.type == SONDE_TRUE;
    info.is_boolean = info.is_true || value.type == SONDE_FALSE;
  }
  if (!info.type) info.type = language->name_type ? language->name_type(value) : "value";
  return info;
}

typedef struct member_visitor {
  sonde_member_fn *visit;
  void *data;
  bool may_assign;
} member_visitor;

static bool visit_member(void *data, sonde_member *member) {
  const member_visitor *self = data;
  return self->visit(self->data, member) && self->may_assign && !sonde_is_abrupt(member->value);
}

void sonde_value_visit_members(const sonde_frame *frame, sonde_value value, size_t first,
                               size_t count, sonde_member_fn *visit, void *data) {
  const sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  const sonde_language *language = context_thread->thread.language;
  if (!language->visit_members) return;
  member_visitor self = {visit, data, !sonde__is_in_read_only_action(context_thread)};
  language->visit_members(frame->thread->state, value, first, count, visit_member, &self);
}

typedef struct evaluation {
  sonde_frame *frame;
  const sonde_node *node;
  sonde_source *source;
  const sonde_cancel *cancel;
} evaluation;

static sonde_value run_evaluation(sonde_frame *base, void *data, sonde_value) {
  const evaluation *self = data;
  sonde__context_thread *context_thread = sonde__get_context_thread(base);
  if (!sonde__is_pending(base->thread, SONDE__PENDING_TOOL_CODE)) {
    // The tool step budget is unlimited, but polls must still check `cancel`.
    context_thread->remaining_tool_steps = UINT64_MAX;
    sonde__thread_set_pending(&context_thread->thread, SONDE__PENDING_TOOL_CODE);
  }
  const sonde_cancel *outer = context_thread->cancel;
  context_thread->cancel = self->cancel;
  sonde_value result =
      context_thread->thread.language->evaluate(base, self->frame, self->node, self->source);
  context_thread->cancel = outer;
  return result;
}

sonde_status sonde_frame_evaluate(sonde_frame *frame, const sonde_node *node, sonde_source *source,
                                  const sonde_cancel *cancel, sonde_value *result,
                                  sonde_error *error) {
  sonde_context *context = sonde__get_context_thread(frame)->thread.context;
  if (!context->language->evaluate) {
    return sonde_error_set(error, SONDE_BAD_STATE, "language %s does not define `evaluate`",
                           context->language->id);
  }
  evaluation task = {frame, node ? node : frame->site, source, cancel};
  sonde__host_call call = {.body = run_evaluation, .data = &task, .on_error = SONDE_GUEST_ERROR};
  sonde_status status = sonde__context_enter(context, &call, error);
  if (status == SONDE_OK) *result = call.result;
  if (status == SONDE_STOPPED && sonde_is_cancelled(cancel)) {
    return sonde_error_set(error, SONDE_STOPPED, "cancelled");
  }
  return status;
}

// A handle is implemented as a sonde_program, whose `function` slot is a GC root.
sonde_handle *sonde_handle_new(const sonde_frame *frame, sonde_value value) {
  sonde_program *self;
  return sonde_program_new_from_function(frame, value, &self, nullptr) == SONDE_OK
             ? (sonde_handle *)self
             : nullptr;
}

void sonde_handle_delete(sonde_handle *self) {
  sonde_program_delete((sonde_program *)self);
}
