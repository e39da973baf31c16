// Event dispatch in probes. probe.h describes the probe kinds.
//
// This file is also compiled to bitcode. In compiled code the probe and its chain are constants, so
// a counter becomes one add at a fixed offset, and a listener becomes an epoch test and a direct
// call.
#include "instrument/control_request.h"
#include "instrument/probe.h"

// Profile bits of a probe: a callback made a control request, or a step limit check was required.
enum { CONTROL_REQUESTED = 1 << 0, STEP_CHECK_DUE = 1 << 1 };

SONDE_INLINE sonde__thread *get_thread(const sonde_frame *frame) {
  return sonde__as_thread(sonde_thread_of(frame));
}

SONDE_INLINE const sonde__chain *get_chain(const sonde__probe *self) {
  return sonde_constant_pointer(&self->chain);
}

// Increments the current thread's counter for `counted`. Only that thread writes the counter; the
// accesses are relaxed atomics so that other threads may read it concurrently.
SONDE_INLINE void increment_counter(const sonde__probe *self, sonde_counted counted,
                                    const sonde_frame *frame) {
  uint64_t *value = &sonde_thread_of(frame)->counters[self->counters[counted]];
  __atomic_store_n(value, __atomic_load_n(value, __ATOMIC_RELAXED) + 1, __ATOMIC_RELAXED);
}

SONDE_INLINE void increment_counter_if_enabled(const sonde__probe *self, const sonde__chain *chain,
                                               sonde_counted counted, const sonde_frame *frame) {
  if (chain->counted_mask >> counted & 1) increment_counter(self, counted, frame);
}

// Counts one step if the site is metered. Returns false if the step limit is exceeded.
SONDE_INLINE bool account_step(sonde__probe *self, const sonde__chain *chain, sonde_frame *frame) {
  sonde__thread *thread = get_thread(frame);
  if (!chain->is_metered || !sonde__add_steps(thread, 1)) return true;
  sonde_profile_add_state(&self->wrapper.base, STEP_CHECK_DUE);
  return thread->shared_state->check_steps(frame, self->site.node);
}

SONDE_INLINE void send_enter_event_to_link(const sonde__chain_link *link, const sonde__probe *self,
                                           sonde_frame *frame) {
  if (SONDE_UNLIKELY(!sonde__link_is_live(link))) return;
  sonde_event event = {SONDE_EVENT_ENTER, link->binding, &self->site, frame};
  link->listener.on_enter(link->listener.data, &event);
}

// Counts the enter event and sends it to the links of `chain`. Returns the `max_epoch` argument for
// send_exit_event: `chain->max_epoch`, or 0 if the chain has no links or events are suppressed.
SONDE_INLINE uint64_t send_enter_event(const sonde__probe *self, const sonde__chain *chain,
                                       sonde_frame *frame) {
  increment_counter_if_enabled(self, chain, SONDE_ENTERS, frame);
  uint32_t link_count = chain->link_count;
  if (link_count == 0 || SONDE_UNLIKELY(get_thread(frame)->event_suppression_depth > 0)) return 0;
  SONDE_EACH(i, link_count) {
    if (chain->links[i].listener.on_enter) send_enter_event_to_link(&chain->links[i], self, frame);
  }
  return chain->max_epoch;
}

// Returns whether `link` is live and received the corresponding enter event, which is the case if
// its epoch is at most `max_epoch`.
SONDE_INLINE bool should_send_exit_event(const sonde__chain_link *link, uint64_t max_epoch) {
  return SONDE_LIKELY(link->epoch <= max_epoch && sonde__link_is_live(link));
}

SONDE_INLINE void send_exit_event(const sonde__probe *self, uint64_t max_epoch, sonde_frame *frame,
                                  sonde_value result) {
  const sonde__chain *chain = get_chain(self);
  uint32_t link_count = chain->link_count;
  SONDE_EACH(i, link_count) {
    const sonde__chain_link *link = &chain->links[link_count - 1 - i];
    const sonde_listener *listener = &link->listener;
    if (listener->on_exit && should_send_exit_event(link, max_epoch)) {
      sonde_event event = {SONDE_EVENT_EXIT, link->binding, &self->site, frame};
      listener->on_exit(listener->data, &event, result);
    } else if (listener->on_input && !sonde_is_abrupt(result) &&
               should_send_exit_event(link, max_epoch)) {
      sonde_event event = {SONDE_EVENT_INPUT, link->binding, link->site, frame};
      listener->on_input(listener->data, &event, link->input_index, &self->site, result);
    }
  }
}

SONDE_INLINE void send_branch_event(const sonde__probe *self, sonde_frame *frame, bool direction) {
  const sonde__chain *chain = get_chain(self);
  if (direction) {
    increment_counter_if_enabled(self, chain, SONDE_TRUE_BRANCHES, frame);
  } else {
    increment_counter_if_enabled(self, chain, SONDE_FALSE_BRANCHES, frame);
  }
  uint32_t link_count = chain->link_count;
  SONDE_EACH(i, link_count) {
    const sonde__chain_link *link = &chain->links[i];
    bool matches_direction =
        link->listener.directions != (direction ? SONDE_BRANCH_NOT_TAKEN : SONDE_BRANCH_TAKEN);
    if (link->listener.on_branch && matches_direction && sonde__link_is_live(link) &&
        get_thread(frame)->event_suppression_depth == 0) {
      sonde_event event = {SONDE_EVENT_BRANCH, link->binding, &self->site, frame};
      link->listener.on_branch(link->listener.data, &event, direction);
    }
  }
}

void sonde__report_branch(sonde_node *probe, sonde_frame *frame, bool direction) {
  send_branch_event((sonde__probe *)probe, frame, direction);
}

// Applies the pending control request after an exit event, and queries the unwind's owners. Returns
// true if the node must be re-entered.
static bool resolve_unwind(const sonde__probe *self, uint64_t max_epoch, sonde_frame *frame,
                           sonde_value *result) {
  sonde__unwind_resolution resolution = sonde__unwind_resolution_begin(frame, *result);
  // Load the chain after sonde__unwind_resolution_begin, which may poll while it raises an error.
  const sonde__chain *chain = get_chain(self);
  for (uint32_t i = 0; resolution.unwind && i < chain->link_count; i++) {
    const sonde__chain_link *link = &chain->links[i];
    if (link->listener.on_input || !should_send_exit_event(link, max_epoch)) continue;
    sonde_event event = {SONDE_EVENT_UNWIND, link->binding, &self->site, frame};
    sonde__unwind_resolution_query_owner(&resolution, &event, link->listener.on_unwind,
                                         link->listener.data);
  }
  return sonde__unwind_resolution_finish(&resolution, frame, result);
}

// Slow path after the exit event: applies a pending error, unwind or forced result, and re-executes
// the node on SONDE_REENTER.
static SONDE_BOUNDARY sonde_value apply_requests_after_exit(sonde__probe *self, uint64_t max_epoch,
                                                            sonde_frame *frame,
                                                            sonde_value result) {
  bool has_finished = !sonde_is_abrupt(result);
  while (resolve_unwind(self, max_epoch, frame, &result)) {
    sonde__probe_refresh(self, frame);
    if (!account_step(self, get_chain(self), frame)) return sonde__make_kill_completion();
    max_epoch = send_enter_event(self, get_chain(self), frame);
    result = sonde__apply_control_request(frame, sonde_null());
    if (!sonde_is_abrupt(result)) result = sonde_execute(&self->wrapper.wrapped, frame);
    has_finished = !sonde_is_abrupt(result);
    send_exit_event(self, max_epoch, frame, result);
  }
  sonde_node *node = sonde_child_get_raw_node(&self->wrapper.wrapped);
  const sonde_kind *kind = __atomic_load_n(&node->kind, __ATOMIC_RELAXED); // see sonde_node_become
  if (has_finished || sonde_is_abrupt(result) || !kind->on_forced) return result;
  sonde_value cleanup_result = kind->on_forced(node, frame);
  return sonde_is_abrupt(cleanup_result) ? cleanup_result : result;
}

// Slow path for a control request during the enter event. If the request results in an abrupt
// completion, sends the exit event without executing the wrapped node.
static SONDE_BOUNDARY sonde_value apply_requests_after_enter(sonde__probe *self, uint64_t max_epoch,
                                                             sonde_frame *frame) {
  sonde_value result = sonde__apply_control_request(frame, sonde_null());
  if (!sonde_is_abrupt(result)) result = sonde_execute(&self->wrapper.wrapped, frame);
  send_exit_event(self, max_epoch, frame, result);
  return apply_requests_after_exit(self, max_epoch, frame, result);
}

// Executes the wrapped node between the enter and exit events of `chain`. Has only one
// sonde_execute call, because the compiler inlines the child at every call site.
SONDE_INLINE sonde_value execute_chain(sonde__probe *self, const sonde__chain *chain,
                                       sonde_frame *frame) {
  if (!account_step(self, chain, frame)) return sonde__make_kill_completion();

  // The chain may be freed when the child polls, so only `has_exit` and `max_epoch` are kept.
  bool has_exit = chain->has_exit;
  uint64_t max_epoch = send_enter_event(self, chain, frame);
  if (chain->has_enter && SONDE_UNLIKELY(get_thread(frame)->has_control_request)) {
    sonde_profile_add_state(&self->wrapper.base, CONTROL_REQUESTED);
    return apply_requests_after_enter(self, max_epoch, frame);
  }
  sonde_value result = sonde_execute(&self->wrapper.wrapped, frame);
  if (!has_exit) return result;

  send_exit_event(self, max_epoch, frame, result);
  if (SONDE_LIKELY(!get_thread(frame)->has_control_request &&
                   sonde_completion_of(result) != SONDE_UNWIND)) {
    return result;
  }
  sonde_profile_add_state(&self->wrapper.base, CONTROL_REQUESTED);
  return apply_requests_after_exit(self, max_epoch, frame, result);
}

static sonde_value execute_idle_probe(sonde_node *node, sonde_frame *frame) {
  return sonde_execute(&((sonde__probe *)node)->wrapper.wrapped, frame);
}

static sonde_value execute_counting_probe(sonde_node *node, sonde_frame *frame) {
  const sonde__probe *self = (sonde__probe *)node;
  increment_counter(self, SONDE_ENTERS, frame);
  return sonde_execute(&self->wrapper.wrapped, frame);
}

static SONDE_BOUNDARY sonde_value refresh_and_execute_chain(sonde__probe *self,
                                                            sonde_frame *frame) {
  sonde__probe_refresh(self, frame);
  return execute_chain(self, get_chain(self), frame);
}

static sonde_value execute_listening_probe(sonde_node *node, sonde_frame *frame) {
  sonde__probe *self = (sonde__probe *)node;
  const sonde__chain *chain = get_chain(self);
  if (SONDE_LIKELY(!chain->is_incomplete) || get_thread(frame)->event_suppression_depth > 0) {
    return execute_chain(self, chain, frame);
  }
  sonde_deoptimize();
  return refresh_and_execute_chain(self, frame);
}

static SONDE_BOUNDARY sonde_value execute_listening_slow_path(sonde_node *node,
                                                              sonde_frame *frame) {
  return execute_listening_probe(node, frame);
}

// Interpreter fast path for the most common chain, a single `on_enter`. It omits the loops and
// tests of execute_chain, which only compiled code can constant-fold.
static sonde_value execute_entering_probe(sonde_node *node, sonde_frame *frame) {
  sonde__probe *self = (sonde__probe *)node;
  const sonde__chain *chain = get_chain(self);
  if (sonde_is_compiled()) return execute_listening_probe(node, frame);
  if (SONDE_UNLIKELY(!chain->is_single_enter || get_thread(frame)->event_suppression_depth > 0)) {
    return execute_listening_slow_path(node, frame);
  }
  send_enter_event_to_link(&chain->links[0], self, frame);
  if (SONDE_LIKELY(!get_thread(frame)->has_control_request)) {
    sonde_node *child = sonde_child_get_raw_node(&self->wrapper.wrapped);
    SONDE__MUST_TAIL return sonde_executor(child)(child, frame);
  }
  sonde_profile_add_state(node, CONTROL_REQUESTED);
  return apply_requests_after_enter(self, chain->max_epoch, frame);
}

static sonde_value execute_stale_probe(sonde_node *node, sonde_frame *frame) {
  sonde_deoptimize();
  return refresh_and_execute_chain((sonde__probe *)node, frame);
}

#define MAKE_PROBE_KIND(kind_name, function)                        \
  {                                                                 \
      .name = (kind_name),                                          \
      .size = sizeof(sonde__probe),                                 \
      .execute = (function),                                        \
      .fields = SONDE_FIELDS(SONDE_CHILD(sonde__wrapper, wrapped)), \
      .on_snapshot = sonde__probe_add_to_snapshot,                  \
  }

const sonde_kind sonde__idle_probe = MAKE_PROBE_KIND("idle probe", execute_idle_probe);
const sonde_kind sonde__stale_probe = MAKE_PROBE_KIND("stale probe", execute_stale_probe);
const sonde_kind sonde__counting_probe = MAKE_PROBE_KIND("counting probe", execute_counting_probe);
const sonde_kind sonde__entering_probe = MAKE_PROBE_KIND("entering probe", execute_entering_probe);
const sonde_kind sonde__listening_probe =
    MAKE_PROBE_KIND("listening probe", execute_listening_probe);
