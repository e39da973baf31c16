// Stack walks and variable inspection for tools.
#include "ast/root.h"
#include "instrument/instrumentation_handler.h"
#include "runtime/context.h"
#include "runtime/fiber.h"
#include <sonde/stack.h>
#include <stdlib.h>
#include <utlist.h>

// Sets the `name` and `section` of `entry`. Returns false if stack walks omit its frame.
static bool describe_frame(sonde_stack_entry *entry) {
  const sonde_frame *frame = entry->frame;
  const sonde_root *root = frame->root;
  if (!root) {
    const sonde_language *language = sonde__as_thread(frame->thread)->language;
    entry->name = frame->caller && language->name_native ? language->name_native(frame) : nullptr;
    return entry->name != nullptr;
  }
  entry->name = sonde_root_name(root);
  if (frame->site) entry->section = sonde_node_section(root, frame->site);
  if (!entry->section.source) entry->section = sonde_root_section(root);
  return !sonde__as_root(root)->is_hidden;
}

bool sonde_frame_is_listed(sonde_frame *frame) {
  if (frame->root) return !sonde__as_root(frame->root)->is_hidden;
  return describe_frame(&(sonde_stack_entry){.frame = frame});
}

static bool walk_fiber(const sonde_fiber *fiber, sonde_frame *frame, sonde_stack_fn *visit,
                       void *data) {
  for (; frame; frame = frame->caller) {
    sonde_stack_entry entry = {.frame = frame, .fiber = fiber};
    if (describe_frame(&entry) && !visit(data, &entry)) return false;
  }
  return true;
}

void sonde_stack_walk(sonde_frame *frame, sonde_stack_fn *visit, void *data) {
  const sonde_fiber *fiber = sonde__get_running_fiber(frame);
  while (walk_fiber(fiber, frame, visit, data) && fiber->resumer) {
    fiber = fiber->resumer;
    frame = fiber->frame;
  }
}

sonde_section sonde_frame_get_source_section(const sonde_frame *frame) {
  while (!frame->root && frame->caller) frame = frame->caller;
  if (!frame->root || !frame->site) return (sonde_section){};
  return sonde_node_section(frame->root, frame->site);
}

void sonde_stack_walk_suspended(sonde_frame *frame, sonde_stack_fn *visit, void *data) {
  const sonde_fiber *fiber;
  DL_FOREACH(sonde__get_context_thread(frame)->stacks->fibers, fiber) {
    bool is_suspended = !fiber->is_host && !fiber->return_to;
    if (is_suspended && !walk_fiber(fiber, fiber->frame, visit, data)) return;
  }
}

constexpr int MAX_TRACE_FRAMES = 10;

typedef struct trace_printer {
  FILE *out;
  const sonde_node *node; // overrides the current node of the innermost frame
  int count;
} trace_printer;

static bool print_trace_frame(void *data, const sonde_stack_entry *entry) {
  trace_printer *self = data;
  if (self->count++ == MAX_TRACE_FRAMES) {
    fputs("\n  ...", self->out);
    return false;
  }
  fprintf(self->out, "\n  in %s", entry->name ? entry->name : "a function");
  sonde_section section =
      self->node ? sonde_node_section(entry->frame->root, self->node) : entry->section;
  self->node = nullptr;
  if (!section.source) return true;
  fprintf(self->out, " (%s:%u)", sonde_source_describe(section.source)->name,
          sonde_section_first(section).line);
  return true;
}

void sonde__append_termination_trace(sonde_frame *frame, const sonde_node *node) {
  sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  if (context_thread->has_termination_trace) return;
  context_thread->has_termination_trace = true;
  char *stack = nullptr;
  size_t length;
  trace_printer printer = {open_memstream(&stack, &length), node, 0};
  if (!printer.out) return;
  sonde_stack_walk(frame, print_trace_frame, &printer);
  if (fclose(printer.out) == 0) {
    sonde_error *reason = &context_thread->thread.termination_reason;
    pthread_mutex_lock(&context_thread->thread.shared_state->thread_lock);
    (void)sonde_error_set(reason, SONDE_STOPPED, "%s%s", sonde_error_message(reason), stack);
    pthread_mutex_unlock(&context_thread->thread.shared_state->thread_lock);
  }
  free(stack);
}

const sonde_fiber *sonde_event_fiber(const sonde_event *event) {
  return event->frame ? sonde__get_running_fiber(event->frame) : nullptr;
}

sonde_context *sonde_frame_context(const sonde_frame *frame) {
  return sonde__as_thread(frame->thread)->context;
}

typedef struct variable_visitor {
  sonde_variable_fn *visit;
  void *data;
  bool may_assign;
} variable_visitor;

static bool visit_variable(void *data, sonde_variable *variable) {
  const variable_visitor *self = data;
  return self->visit(self->data, variable) && self->may_assign && !sonde_is_abrupt(variable->value);
}

static variable_visitor make_variable_visitor(const sonde__context_thread *context_thread,
                                              sonde_variable_fn *visit, void *data) {
  return (variable_visitor){visit, data,
                            !context_thread || !sonde__is_in_read_only_action(context_thread)};
}

void sonde_frame_visit_variables(sonde_frame *frame, const sonde_node *node,
                                 sonde_variable_fn *visit, void *data) {
  const sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  const sonde_language *language = context_thread->thread.language;
  if (!frame->root || !language->visit_variables) return;
  variable_visitor self = make_variable_visitor(context_thread, visit, data);
  language->visit_variables(frame, node ? node : frame->site, visit_variable, &self);
}

void sonde_context_visit_globals(sonde_context *context, sonde_variable_fn *visit, void *data) {
  if (!context->language->visit_globals) return;
  variable_visitor self = make_variable_visitor(sonde__get_entered_thread(context), visit, data);
  context->language->visit_globals(context->state, visit_variable, &self);
}

sonde_value sonde_result_value(const sonde_frame *frame, sonde_value result) {
  if (sonde_completion_of(result) == SONDE_UNWIND)
    result = sonde__handler_get_forced_result(sonde__as_thread(frame->thread), result);
  sonde_completion completion = sonde_completion_of(result);
  if (completion != SONDE_NORMAL && completion != SONDE_RETURN && completion != SONDE_ERROR)
    return sonde_null();
  const sonde_language *language = sonde__as_thread(frame->thread)->language;
  sonde_value payload = sonde_payload(result);
  return language->first_result ? language->first_result(sonde_state(frame), payload) : payload;
}
