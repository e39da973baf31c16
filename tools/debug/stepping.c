// Implements the step into, step over and step out operations.
//
// A step over or out records the activations in which it may end, its *targets*, and inserts probes
// only in their functions. Other callees therefore run uninstrumented, and no call depth counter is
// needed. A target is identified by its frame address: a function entry at that address implies
// that the recorded activation has exited.
//
// All targets are on one fiber. If that fiber finishes or fails, the step continues in the fiber
// that resumed it.
#include "session.h"
#include <stdlib.h>
#include <string.h>

// Step targets

static int compare_addresses(const void *a, const void *b) {
  return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static int compare_targets_by_frame(const void *a, const void *b) {
  return compare_addresses(((const sonde__step_target *)a)->frame,
                           ((const sonde__step_target *)b)->frame);
}

static int compare_targets_by_root(const void *a, const void *b) {
  return compare_addresses(((const sonde__step_target *)a)->root,
                           ((const sonde__step_target *)b)->root);
}

static const sonde_node *get_call_site(const sonde_frame *frame) {
  return frame->caller ? frame->caller->site : nullptr;
}

typedef struct target_collector {
  sonde__step_state *stepping;
  const sonde_fiber *finished_fiber; // a fiber whose frames are skipped, or nullptr
  size_t skip_count;                 // the number of guest frames left to skip for a step out
  bool has_failed;
} target_collector;

static bool add_step_target(void *data, const sonde_stack_entry *entry) {
  target_collector *self = data;
  sonde__step_state *stepping = self->stepping;
  if (entry->fiber == self->finished_fiber) return true;
  if (stepping->fiber && entry->fiber != stepping->fiber) return false;
  stepping->fiber = entry->fiber;
  const sonde_frame *frame = entry->frame;
  if (!frame->root) return true;
  if (self->skip_count > 0) {
    self->skip_count--;
    stepping->caller = frame->caller;
    return true;
  }
  self->has_failed = !sonde_array_push(
      &stepping->targets, (sonde__step_target){frame, frame->root, get_call_site(frame)});
  return !self->has_failed;
}

// Returns the sections of the targets' roots as a zero-terminated list for a filter, or nullptr on
// allocation failure. Also sorts the targets by frame address.
static sonde_section *list_target_sections(sonde__step_state *self) {
  size_t count = self->targets.count, section_count = 0;
  sonde_section *sections = calloc(count + 1, sizeof *sections);
  if (!sections || count == 0) return sections;
  qsort(self->targets.items, count, sizeof *self->targets.items, compare_targets_by_root);
  for (size_t i = 0; i < count; i++) {
    if (i > 0 && self->targets.items[i].root == self->targets.items[i - 1].root) continue;
    sections[section_count] = sonde_root_section(self->targets.items[i].root);
    if (sections[section_count].source) section_count++;
  }
  qsort(self->targets.items, count, sizeof *self->targets.items, compare_targets_by_frame);
  return sections;
}

static bool is_step_target(sonde__step_state *self, const sonde__suspend_location *location) {
  if (self->targets.count == 0) return false;
  const sonde_frame *frame = location->frame;
  sonde__step_target *target =
      bsearch(&(sonde__step_target){.frame = frame}, self->targets.items, self->targets.count,
              sizeof *target, compare_targets_by_frame);
  if (!target) return false;
  if (location->site->tags & SONDE_TAG_ROOT) target->root = nullptr;
  // Compiled code that was running before the step began may call the target's function again
  // without an enter event, so the call site must match as well as the root.
  return target->root == frame->root && target->call_site == get_call_site(frame);
}

// Step completion

static bool contains_section(sonde_section outer, sonde_section inner) {
  return outer.source == inner.source && outer.length > inner.length &&
         outer.start <= inner.start && inner.start + inner.length <= outer.start + outer.length;
}

bool sonde__step_is_complete(sonde__debug_thread *debug_thread,
                             const sonde__suspend_location *location) {
  sonde__step_state *self = &debug_thread->stepping;
  if (self->queue.count == 0 || !location->site) return false;
  sonde_step step = self->queue.items[0];
  if (step.kind != SONDE_STEP_INTO && !is_step_target(self, location)) return false;

  sonde_tags tag_mask = step.by_expression ? SONDE_TAG_EXPRESSION : 0;
  if (location->phase == SONDE__PHASE_ENTER) tag_mask |= SONDE_TAG_STATEMENT;
  if (!(location->site->tags & tag_mask)) return false;
  if (step.kind == SONDE_STEP_INTO || location->frame != self->frame) return true;
  if (step.kind == SONDE_STEP_OVER) return !contains_section(self->origin, location->site->section);
  return location->phase == SONDE__PHASE_EXIT &&
         contains_section(location->site->section, self->origin);
}

// Step hooks

static sonde__hook *step_hook_new(sonde__debug_thread *debug_thread) {
  sonde__hook *hook = sonde__hook_new(debug_thread->session, nullptr);
  if (!hook) return nullptr;
  hook->thread = debug_thread->thread;
  hook->debug_thread = debug_thread;
  return hook;
}

// Attaches a step hook to the nodes with `tags` in the functions listed in `root_sections`, or in
// all functions if `root_sections` is nullptr. Stores the hook in `*slot`. Returns false on
// failure.
[[nodiscard]] static bool attach_execution_hook(sonde__debug_thread *debug_thread, sonde_tags tags,
                                                const sonde_section *root_sections,
                                                sonde__hook **slot) {
  const sonde_debugger *session = debug_thread->session;
  sonde__hook *hook = step_hook_new(debug_thread);
  if (!hook) return false;
  sonde_filter filter = {.tags = tags,
                         .root_sections = root_sections,
                         .skip_internal = !session->config.steps_into_internal,
                         .predicate = session->config.steps_into,
                         .predicate_data = session->config.data};
  sonde_listener listener = {.on_enter = sonde__debug_on_enter,
                             .on_exit =
                                 tags & SONDE_TAG_EXPRESSION ? sonde__debug_on_exit : nullptr,
                             .on_release = sonde__hook_release,
                             .data = hook};
  sonde_status status =
      sonde_attach_listener(session->instrumenter, &filter, &listener, &hook->binding, nullptr);
  return sonde__hook_finish_attach(hook, status, slot) == SONDE_OK;
}

[[nodiscard]] static bool compute_step_targets(sonde__debug_thread *debug_thread,
                                               sonde_frame *frame,
                                               const sonde_fiber *finished_fiber,
                                               size_t skip_count);

static void on_fiber_change(void *data, const sonde_event *event, const sonde_fiber *fiber,
                            sonde_fiber_change change) {
  const sonde__hook *hook = data;
  if (!event->frame || event->frame->thread != hook->thread) return;
  sonde__step_state *self = &hook->debug_thread->stepping;
  bool has_ended = change == SONDE_FIBER_FINISHED ||
                   (change == SONDE_FIBER_YIELDED && sonde_fiber_has_failed(fiber));
  if (self->queue.count == 0 || fiber != self->fiber || !has_ended) return;
  self->frame = nullptr;
  if (!compute_step_targets(hook->debug_thread, event->frame, fiber, 0))
    sonde_event_fail(event, "out of memory computing step targets");
}

[[nodiscard]] static bool attach_fiber_hook(sonde__debug_thread *debug_thread) {
  sonde__hook *hook = step_hook_new(debug_thread);
  if (!hook) return false;
  sonde_fiber_listener listener = {on_fiber_change, sonde__hook_release, hook};
  sonde_status status = sonde_attach_fiber_listener(debug_thread->session->instrumenter, nullptr,
                                                    &listener, &hook->binding, nullptr);
  return sonde__hook_finish_attach(hook, status, &debug_thread->stepping.fiber_hook) == SONDE_OK;
}

// Captures the return value of the function that a step out exits. Ignores a SONDE_TAIL_CALL
// completion, because the tail callee has the same caller and supplies the return value.
static void on_return(void *data, const sonde_event *event, sonde_value result) {
  const sonde__hook *hook = data;
  if (event->frame->thread != hook->thread) return;
  sonde__step_state *self = &hook->debug_thread->stepping;
  if (event->frame->caller != self->caller || sonde_completion_of(result) == SONDE_TAIL_CALL)
    return;
  pthread_mutex_lock(&hook->session->lock);
  if (self->return_hook == hook && !sonde_is_abrupt(result)) {
    self->return_value = sonde_result_value(event->frame, result);
    self->return_handle =
        // On allocation failure, the return value is not reported.
        sonde_handle_new(event->frame, self->return_value);
  }
  sonde__hook_dispose(&self->return_hook);
  pthread_mutex_unlock(&hook->session->lock);
}

// Attaches the hook that captures the return value of a step out. The hook is a call listener,
// because an execution listener receives no exit event for a node that was entered before the
// listener was attached.
[[nodiscard]] static bool attach_return_hook(sonde__debug_thread *debug_thread) {
  sonde_debugger *session = debug_thread->session;
  sonde__hook *hook = step_hook_new(debug_thread);
  if (!hook) return false;
  sonde_call_listener listener = {
      .on_return = on_return, .on_release = sonde__hook_release, .data = hook};
  sonde_status status = sonde_attach_call_listener(session->instrumenter, nullptr, &listener,
                                                   &hook->binding, nullptr);
  return sonde__hook_finish_attach(hook, status, &debug_thread->stepping.return_hook) == SONDE_OK;
}

static void clear_return_value(sonde__step_state *self) {
  sonde__hook_dispose(&self->return_hook);
  sonde_handle_delete(self->return_handle);
  self->return_handle = nullptr;
}

void sonde__step_dispose_hooks(sonde__debug_thread *debug_thread) {
  clear_return_value(&debug_thread->stepping);
  sonde__hook_dispose(&debug_thread->stepping.statement_hook);
  sonde__hook_dispose(&debug_thread->stepping.expression_hook);
  sonde__hook_dispose(&debug_thread->stepping.fiber_hook);
}

// Attaches the hooks that the current step requires, and disposes the others. `expression_hook` is
// reused across steps, because a new binding would receive no exit events for nodes that were
// already entered. A `statement_hook` that covers all functions is reused because attaching it
// visits every root.
[[nodiscard]] static bool update_step_hooks(sonde__debug_thread *debug_thread,
                                            const sonde_section *root_sections,
                                            bool leaves_function) {
  sonde__step_state *self = &debug_thread->stepping;
  sonde_step step = self->queue.items[0];
  bool is_into = step.kind == SONDE_STEP_INTO, was_into = !self->fiber_hook;
  if (sonde_is_cancelled(&debug_thread->session->closed)) return true;
  if (!step.by_expression) sonde__hook_dispose(&self->expression_hook);
  if (step.by_expression || !is_into || !was_into) sonde__hook_dispose(&self->statement_hook);
  if (is_into) sonde__hook_dispose(&self->fiber_hook);
  if (!is_into && !self->fiber_hook && !attach_fiber_hook(debug_thread)) return false;
  if (leaves_function && !attach_return_hook(debug_thread)) return false;

  sonde_tags tags = SONDE_TAG_STATEMENT | SONDE_TAG_ROOT;
  if (step.by_expression) {
    return self->expression_hook || attach_execution_hook(debug_thread, tags | SONDE_TAG_EXPRESSION,
                                                          nullptr, &self->expression_hook);
  }
  return self->statement_hook ||
         attach_execution_hook(debug_thread, tags, is_into ? nullptr : root_sections,
                               &self->statement_hook);
}

// Sets the targets of the current step to `frame` and its callers, skipping the first `skip_count`
// guest frames, and attaches the hooks. On allocation failure, cancels stepping and returns false.
[[nodiscard]] static bool compute_step_targets(sonde__debug_thread *debug_thread,
                                               sonde_frame *frame,
                                               const sonde_fiber *finished_fiber,
                                               size_t skip_count) {
  sonde__step_state *self = &debug_thread->stepping;
  self->fiber = nullptr;
  self->targets.count = 0;
  target_collector collector = {self, finished_fiber, .skip_count = skip_count};
  if (self->queue.items[0].kind != SONDE_STEP_INTO)
    sonde_stack_walk(frame, add_step_target, &collector);
  sonde_section *root_sections = collector.has_failed ? nullptr : list_target_sections(self);

  pthread_mutex_lock(&debug_thread->session->lock);
  bool succeeded = root_sections && update_step_hooks(debug_thread, root_sections,
                                                      collector.skip_count < skip_count);
  if (!succeeded) {
    self->queue.count = 0;
    sonde__step_dispose_hooks(debug_thread);
  }
  pthread_mutex_unlock(&debug_thread->session->lock);
  free(root_sections);
  return succeeded;
}

bool sonde__step_begin(sonde__debug_thread *debug_thread, sonde_frame *frame,
                       const sonde_site *site) {
  sonde__step_state *self = &debug_thread->stepping;
  pthread_mutex_lock(&debug_thread->session->lock);
  clear_return_value(self);
  if (self->queue.count == 0) sonde__step_dispose_hooks(debug_thread);
  pthread_mutex_unlock(&debug_thread->session->lock);
  if (self->queue.count == 0) return true;

  sonde_step *step = &self->queue.items[0];
  bool is_in_expression = step->by_expression && site && (site->tags & SONDE_TAG_EXPRESSION);
  self->frame = is_in_expression ? frame : nullptr;
  if (is_in_expression) self->origin = site->section;
  if (step->kind != SONDE_STEP_OUT || is_in_expression)
    return compute_step_targets(debug_thread, frame, nullptr, 0);

  // Execute a repeated step out as one step that skips `count` frames, because an intermediate
  // caller may return without executing another statement.
  uint32_t count = step->count;
  step->count = 1;
  return compute_step_targets(debug_thread, frame, nullptr, count);
}

bool sonde__step_advance(sonde__debug_thread *debug_thread,
                         const sonde__suspend_location *location) {
  sonde__step_state *self = &debug_thread->stepping;
  if (--self->queue.items[0].count == 0) {
    memmove(self->queue.items, self->queue.items + 1,
            --self->queue.count * sizeof *self->queue.items);
  }
  return self->queue.count > 0 && sonde__step_begin(debug_thread, location->frame, location->site);
}
