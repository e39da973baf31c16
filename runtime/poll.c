#include "runtime/poll.h"
#include "instrument/instrumentation_handler.h"
#include "runtime/context.h"
#include "runtime/engine.h"
#include "runtime/fiber.h"
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sonde/host_frame.h>
#include <sys/param.h>
#include <time.h>

// The maximum time between two safepoint polls of a blocked thread.
constexpr int MAX_POLL_INTERVAL_MS = 5;

// Saves `frame` and `top` in the running fiber, where actions and the garbage collector read them.
static sonde__context_thread *save_fiber_state(sonde_frame *frame, sonde_slot *top) {
  sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  context_thread->stacks->running->frame = frame;
  context_thread->stacks->running->top = top;
  return context_thread;
}

static bool is_bit_pending(const sonde__context_thread *context_thread, uint32_t bit) {
  return sonde__is_pending(&context_thread->thread.base, bit);
}

// Returns true if `bit` is pending and the thread is not in a reentrant call, during which a
// callback may be in progress.
static bool can_handle_bit(const sonde__context_thread *context_thread, uint32_t bit) {
  return context_thread->reentry_depth == 0 && is_bit_pending(context_thread, bit);
}

static sonde_value terminate_run_at_frame(sonde_frame *frame) {
  sonde__append_termination_trace(frame, nullptr);
  return sonde__make_kill_completion();
}

static bool can_collect(const sonde__context_thread *context_thread) {
  return context_thread->collectable_depth == context_thread->reentry_depth;
}

// Calls the language's `collect`. Inside sonde_run_uninstrumented it resumes events, because tools
// must observe the program's finalizers, unloaded roots and discarded fibers.
static sonde_value run_collector(sonde_frame *frame, sonde_slot *top) {
  sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  sonde__thread *thread = &context_thread->thread;
  if (!thread->language->collect) return sonde_null();
  sonde__handler *handler = thread->context->engine->handler;
  bool resumes_events = context_thread->reentry_depth > 0 && thread->event_suppression_depth > 0;
  if (resumes_events) sonde__handler_resume_events(handler, thread);
  sonde_value result = thread->language->collect(frame, top);
  if (resumes_events) sonde__handler_suppress_events(handler, thread);
  return result;
}

static sonde_value collect_garbage(sonde_frame *frame, sonde_slot *top) {
  sonde__context_thread *context_thread = save_fiber_state(frame, top);
  sonde__thread_clear_pending(&context_thread->thread, SONDE__PENDING_COLLECTION);
  sonde__report_samples(frame, false);
  sonde_value result = run_collector(frame, top);
  sonde__report_samples(frame, true);
  sonde__check_memory_after_gc(context_thread);
  return is_bit_pending(context_thread, SONDE__PENDING_TERMINATION) ? terminate_run_at_frame(frame)
                                                                    : result;
}

static sonde_value raise_deferred_error(sonde__context_thread *context_thread, sonde_frame *frame,
                                        sonde_slot *top) {
  sonde_error error;
  sonde__thread_take_error(&context_thread->thread, SONDE__PENDING_ERROR, &error);
  sonde_value raised = sonde__raise_message(frame, top, sonde_error_message(&error));
  sonde_error_clear(&error);
  return raised;
}

void sonde_request_interrupt(sonde_thread *thread) {
  // Pairs with the acquire in sonde__run_interrupt_handler.
  __atomic_fetch_or(&thread->pending, SONDE__PENDING_INTERRUPT, __ATOMIC_RELEASE);
}

sonde_value sonde__run_interrupt_handler(sonde_frame *frame, sonde_slot *top) {
  if (!can_handle_bit(sonde__get_context_thread(frame), SONDE__PENDING_INTERRUPT))
    return sonde_null();
  // Pairs with the release in sonde_request_interrupt.
  __atomic_fetch_and(&frame->thread->pending, ~(uint32_t)SONDE__PENDING_INTERRUPT,
                     __ATOMIC_ACQUIRE);
  return sonde__as_thread(frame->thread)->language->on_interrupt(frame, top);
}

// Handles all pending poll work except garbage collection. If tool code is running, `steps` is
// deducted from its budget.
static sonde_value handle_pending_requests(sonde_frame *frame, sonde_slot *top, uint64_t steps) {
  sonde__context_thread *context_thread = save_fiber_state(frame, top);
  sonde__report_samples(frame, false);
  if (is_bit_pending(context_thread, SONDE__PENDING_VERIFIER)) {
    sonde__thread_clear_pending(&context_thread->thread, SONDE__PENDING_VERIFIER);
  }
  if (is_bit_pending(context_thread, SONDE__PENDING_TOOL_CODE)) {
    context_thread->remaining_tool_steps -=
        steps < context_thread->remaining_tool_steps ? steps : context_thread->remaining_tool_steps;
    if (context_thread->remaining_tool_steps == 0 || sonde_is_cancelled(context_thread->cancel))
      return sonde__make_kill_completion();
  }
  if (can_handle_bit(context_thread, SONDE__PENDING_ACTIONS))
    sonde__thread_run_actions(&context_thread->thread);
  if (can_handle_bit(context_thread, SONDE__PENDING_SAFEPOINTS))
    sonde__safepoints_run(context_thread, frame);
  if (is_bit_pending(context_thread, SONDE__PENDING_TERMINATION))
    return terminate_run_at_frame(frame);
  bool should_raise = can_handle_bit(context_thread, SONDE__PENDING_ERROR) &&
                      !context_thread->action_queue.defers_side_effects;
  return should_raise ? raise_deferred_error(context_thread, frame, top)
                      : sonde__run_interrupt_handler(frame, top);
}

sonde_value sonde__poll_safepoint(sonde_frame *frame, sonde_slot *top) {
  assert(!sonde_host_frame_is_outside(frame) && "guest code requires sonde_host_frame_enter");
  sonde_value result = handle_pending_requests(frame, top, 1);
  const sonde__context_thread *context_thread = sonde__get_context_thread(frame);
  bool should_collect = !sonde_is_abrupt(result) && can_collect(context_thread) &&
                        is_bit_pending(context_thread, SONDE__PENDING_COLLECTION);
  return should_collect ? collect_garbage(frame, top) : result;
}

sonde_value sonde__count_steps(sonde_frame *frame, uint64_t steps) {
  if (sonde_host_frame_is_outside(frame)) return sonde_null();
  bool is_exceeded = sonde__add_steps(sonde__as_thread(frame->thread), steps) &&
                     !sonde__check_steps(frame, nullptr);
  return is_exceeded ? sonde__make_kill_completion() : sonde_null();
}

sonde_value sonde__count_steps_and_poll(sonde_frame *frame, uint64_t steps) {
  if (sonde_host_frame_is_outside(frame)) return sonde_null();
  sonde_value result = sonde__count_steps(frame, steps);
  if (sonde_is_abrupt(result) || !sonde__poll_is_pending(frame->thread)) return result;
  return handle_pending_requests(frame, sonde_frame_top(frame), steps);
}

static int64_t get_monotonic_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Returns true if a signal is pending that is not in `blocked` and has a handler without
// SA_RESTART.
static bool has_interrupting_signal(const sigset_t *blocked) {
  sigset_t pending;
  if (sigpending(&pending) != 0) return false;
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (sigismember(&pending, number) == 1 && sigismember(blocked, number) == 0 &&
        sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_DFL &&
        action.sa_handler != SIG_IGN && !(action.sa_flags & SA_RESTART)) {
      return true;
    }
  }
  return false;
}

// Waits up to `timeout_ms` for `descriptor`, and returns a boolean or null as sonde_poll_descriptor
// does. Every signal handler makes poll(2) fail with EINTR, but only a handler without SA_RESTART
// interrupts a read. To distinguish the two kinds of handler, signals are blocked during the wait.
static sonde_value wait_for_descriptor(struct pollfd descriptor, int timeout_ms) {
  sigset_t all_signals, saved_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_BLOCK, &all_signals, &saved_mask);
  int ready_count = poll(&descriptor, 1, timeout_ms);
  // If poll(2) fails, report `fd` as ready so that the caller's read or write returns the error.
  bool is_ready = ready_count > 0 || (ready_count < 0 && errno != EINTR);
  bool is_interrupted = !is_ready && has_interrupting_signal(&saved_mask);
  pthread_sigmask(SIG_SETMASK, &saved_mask, nullptr);
  if (!is_interrupted) return sonde_boolean(is_ready);
  errno = EINTR;
  return sonde_null();
}

sonde_value sonde_poll_descriptor(sonde_frame *frame, int fd, short events, int64_t milliseconds) {
  int64_t start = get_monotonic_ms();
  for (;;) {
    sonde_value poll_result = sonde_charge(frame, 0);
    if (sonde_is_abrupt(poll_result)) return poll_result;
    int64_t remaining = milliseconds < 0 ? INT64_MAX : milliseconds - (get_monotonic_ms() - start);
    int timeout = (int)MIN(MAX(remaining, 0), MAX_POLL_INTERVAL_MS);
    struct pollfd descriptor = {.fd = fd, .events = events};
    if (poll(&descriptor, 1, 0) > 0) return sonde_boolean(true); // avoids changing the signal mask
    sonde_value result = wait_for_descriptor(descriptor, timeout);
    if (result.type != SONDE_FALSE || remaining <= 0) return result;
  }
}

void sonde_request_collection(sonde_thread *thread) {
  sonde__thread_set_pending(sonde__as_thread(thread), SONDE__PENDING_COLLECTION);
}

sonde_value sonde_collect(sonde_frame *frame) {
  assert(!sonde_host_frame_is_outside(frame) && "a collection requires sonde_host_frame_enter");
  if (!can_collect(sonde__get_context_thread(frame))) return sonde_null();
  return collect_garbage(frame, sonde_frame_top(frame));
}
