// Step and memory accounting and budgets. Each thread state has its own counters, so accounting
// costs one unlocked add. The counters are summed only on request or if the context has a budget.
#include "runtime/context.h"
#include "runtime/engine.h"
#include <inttypes.h>
#include <sys/param.h>
#include <utlist.h>

// The maximum number of steps between two checks of a budget that several threads share.
constexpr uint64_t SHARED_STEP_INTERVAL = 1024;
// The memory budget triggers another collection only after usage exceeds `live_size` by `live_size
// / MIN_GROWTH_DIVISOR` bytes.
constexpr size_t MIN_GROWTH_DIVISOR = 4;

bool sonde_context_stop(sonde_context *self, const char *reason) {
  return sonde__terminate_threads(&self->engine->shared_state, (sonde__target){.context = self},
                                  reason);
}

static void terminate_context_over_budget(sonde_context *self, const char *resource,
                                          uint64_t budget, const char *unit) {
  char reason[100];
  (void)snprintf(reason, sizeof reason, "the %s budget of %" PRIu64 " %s was exceeded", resource,
                 budget, unit);
  sonde_context_stop(self, reason);
}

// Memory budget

static void add_to_memory_counter(sonde_thread *thread, size_t amount) {
  atomic_size_t *memory = &((sonde__context_thread *)thread)->memory;
  // Relaxed is sufficient: only the owning thread writes the counter, and it publishes no other
  // data.
  size_t old_size = atomic_load_explicit(memory, memory_order_relaxed);
  atomic_store_explicit(memory, old_size + amount, memory_order_relaxed);
}

// Returns the growth in memory usage, in bytes, since the memory budget was set.
static size_t get_memory_growth(sonde_context *context) {
  // Relaxed is sufficient: the baseline publishes no other data.
  size_t baseline = atomic_load_explicit(&context->memory_baseline, memory_order_relaxed);
  size_t current = sonde_context_memory(context);
  return current > baseline ? current - baseline : 0;
}

// Returns true if `size` more bytes may be reserved. Garbage collection runs only at a poll, so
// usage may reach twice `budget` until the requested collection.
static bool check_memory_budget(sonde__context_thread *context_thread, size_t size, size_t budget) {
  if (size > budget) return false;
  size_t used = get_memory_growth(context_thread->thread.context);
  if (used <= budget - size) return true;
  if (!context_thread->thread.language->collect || used - (budget - size) > budget) return false;
  context_thread->is_over_memory_limit = true;
  // If the live size is close to the budget, a collection at each overrun would free almost
  // nothing. Requiring proportional growth keeps the collection time linear in the allocation
  // volume. MIN is required because the budget may have been replaced since the last collection.
  size_t live_size = MIN(context_thread->live_memory_size, budget);
  if (used + size >= live_size + live_size / MIN_GROWTH_DIVISOR) {
    sonde_request_collection(&context_thread->thread.base);
  }
  return true;
}

bool sonde_reserve_memory(sonde_thread *thread, size_t size) {
  sonde__context_thread *context_thread = (sonde__context_thread *)thread;
  size_t budget = sonde__get_memory_budget(context_thread->thread.context);
  if (budget && !check_memory_budget(context_thread, size, budget) &&
      !sonde__thread_is_offline(&context_thread->thread)) {
    terminate_context_over_budget(context_thread->thread.context, "memory", budget, "bytes");
    return false;
  }
  add_to_memory_counter(thread, size);
  return true;
}

void sonde_release_memory(sonde_thread *thread, size_t size) {
  add_to_memory_counter(thread, -size);
}

void sonde__adjust_reserved_memory(sonde__context_thread *context_thread, size_t old_size,
                                   size_t size) {
  bool is_reserved =
      size > old_size && sonde_reserve_memory(&context_thread->thread.base, size - old_size);
  if (!is_reserved) add_to_memory_counter(&context_thread->thread.base, size - old_size);
}

void sonde__check_memory_after_gc(sonde__context_thread *context_thread) {
  sonde_context *context = context_thread->thread.context;
  size_t budget = sonde__get_memory_budget(context);
  context_thread->live_memory_size = budget ? get_memory_growth(context) : 0;
  if (context_thread->is_over_memory_limit && context_thread->live_memory_size > budget) {
    terminate_context_over_budget(context, "memory", budget, "bytes");
  }
  context_thread->is_over_memory_limit = false;
}

size_t sonde_context_memory(sonde_context *self) {
  size_t total = 0;
  const sonde__context_thread *context_thread;
  pthread_mutex_lock(&self->lock);
  LL_FOREACH(self->threads, context_thread) {
    // Relaxed is sufficient: the `memory` counter publishes no other data.
    total += atomic_load_explicit(&context_thread->memory, memory_order_relaxed);
  }
  pthread_mutex_unlock(&self->lock);
  // The sum can be negative if it includes one thread's release but not the matching reservation by
  // another thread.
  return total > PTRDIFF_MAX ? 0 : total;
}

void sonde_context_limit_memory(sonde_context *self, size_t bytes) {
  // Relaxed is sufficient: `memory_baseline` and `memory_budget` publish no other data.
  atomic_store_explicit(&self->memory_baseline, sonde_context_memory(self), memory_order_relaxed);
  atomic_store_explicit(&self->memory_budget, bytes, memory_order_relaxed);
}

// Step budget. Accesses to `steps` and `step_threshold` are relaxed, because neither field
// publishes other data.

// Returns the number of steps since the budget was set. The caller holds `self->lock`.
static uint64_t count_steps(const sonde_context *self) {
  uint64_t total = 0;
  const sonde__context_thread *context_thread;
  LL_FOREACH(self->threads, context_thread) {
    total += __atomic_load_n(&context_thread->thread.steps, __ATOMIC_RELAXED);
  }
  return total - self->step_baseline;
}

bool sonde__check_steps(sonde_frame *frame, const sonde_node *node) {
  sonde__thread *thread = sonde__as_thread(frame->thread);
  sonde_context *context = thread->context;
  pthread_mutex_lock(&context->lock);
  uint64_t budget = context->step_budget, step_count = count_steps(context);
  bool is_within_budget = !budget || step_count <= budget;
  if (is_within_budget) {
    uint64_t thread_steps = __atomic_load_n(&thread->steps, __ATOMIC_RELAXED);
    uint64_t remaining = MIN(budget ? budget - step_count : UINT64_MAX, UINT64_MAX - thread_steps);
    if (budget && thread->language->is_thread_safe)
      remaining = MIN(remaining, SHARED_STEP_INTERVAL);
    __atomic_store_n(&thread->step_threshold, thread_steps + remaining, __ATOMIC_RELAXED);
  }
  pthread_mutex_unlock(&context->lock);
  if (is_within_budget) return true;
  terminate_context_over_budget(context, "step", budget, "steps");
  sonde__append_termination_trace(frame, node);
  return false;
}

uint64_t sonde_context_steps(sonde_context *self) {
  pthread_mutex_lock(&self->lock);
  uint64_t step_count = MIN(count_steps(self), self->step_budget);
  pthread_mutex_unlock(&self->lock);
  return step_count;
}

static void set_step_budget(sonde_context *self, uint64_t steps) {
  pthread_mutex_lock(&self->lock);
  self->step_baseline += count_steps(self);
  self->step_budget = steps;
  sonde__context_thread *context_thread;
  LL_FOREACH(self->threads, context_thread) {
    __atomic_store_n(&context_thread->thread.step_threshold, 0, __ATOMIC_RELAXED);
  }
  pthread_mutex_unlock(&self->lock);
}

sonde_status sonde_context_limit_steps(sonde_context *self, uint64_t steps, sonde_error *error) {
  sonde_status status = SONDE_OK;
  pthread_mutex_lock(&self->engine->lifecycle_mutex);
  if (steps && !self->step_binding)
    status = sonde__attach_step_meter(self->instrumenter, &self->step_binding, error);
  if (status == SONDE_OK) set_step_budget(self, steps);
  if (!steps && !self->is_closed) {
    sonde_binding_dispose(self->step_binding);
    self->step_binding = nullptr;
  }
  pthread_mutex_unlock(&self->engine->lifecycle_mutex);
  return status;
}
