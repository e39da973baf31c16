// The limits tool. Each context gets a context_usage after its language is initialized, so start-up
// is not counted. The engine enforces the step and memory limits. A timer enforces the time limit.
// Listeners enforce the depth and output limits, and are attached only if those limits are set.
#include "threads.h"
#include "timer.h"
#include <inttypes.h>
#include <sonde/limits.h>
#include <sonde/tool.h>
#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct context_usage {
  sonde_context *context;
  size_t memory_baseline;
  uint32_t active_thread_count; // threads currently in the context
  uint64_t interval_start;      // the time of the last thread entry, thread exit or reset
  uint64_t nanoseconds;         // accumulated before `interval_start`
  uint64_t depth, output;
  UT_hash_handle hh;
} context_usage;

// A per-thread estimate of the call depth. It is invalidated when the thread enters or leaves a
// context.
typedef struct depth_counter {
  sonde__per_thread base;
  uint64_t upper_bound;    // at least the actual depth; valid if `has_bound`
  uint64_t reported_depth; // the maximum depth reported to the context_usage
  bool has_bound;
} depth_counter;

typedef struct limits {
  sonde_limits_service service; // first member, so a service pointer casts to `limits *`
  sonde_duration time;
  sonde_size memory, output;
  uint64_t steps;
  uint32_t depth;

  sonde__timer timer;    // its lock guards `usages`
  context_usage *usages; // keyed by `context`
  sonde__thread_list depth_counters;
  atomic_int reference_count; // one for the tool and one for each binding
} limits;

static const sonde_option options[] = {
    {"limit.time", SONDE_OPTION(limits, time), .value = "TIME",
     .help = "terminate after TIME of wall-clock time"},
    {"limit.memory", SONDE_OPTION(limits, memory), .value = "SIZE",
     .help = "terminate if the live heap grows by more than SIZE"},
    {"limit.steps", SONDE_OPTION(limits, steps), .value = "N",
     .help = "terminate after N statements, calls and branches"},
    {"limit.depth", SONDE_OPTION(limits, depth), .value = "N",
     .help = "terminate if the call depth exceeds N"},
    {"limit.output", SONDE_OPTION(limits, output), .value = "SIZE",
     .help = "terminate if stdout and stderr output would exceed SIZE"},
    {},
};

// Acquires `self->timer.lock`, and returns the usage of `context`, or nullptr if it has none. The
// lock is held on return in both cases.
static context_usage *lock_usages_and_find_entry(limits *self, const sonde_context *context) {
  context_usage *usage;
  pthread_mutex_lock(&self->timer.lock);
  HASH_FIND_PTR(self->usages, &context, usage);
  return usage;
}

static void unlock_usages(limits *self) {
  pthread_mutex_unlock(&self->timer.lock);
}

// Time limit. Callers of the functions in this section hold `timer.lock`.

static uint64_t get_elapsed_time(const context_usage *self, uint64_t now) {
  return self->nanoseconds + (self->active_thread_count > 0 && now > self->interval_start
                                  ? now - self->interval_start
                                  : 0);
}

// Terminates the context if it has reached the time limit. Returns the deadline if the context is
// running within the limit, and SONDE__NO_DEADLINE otherwise.
static uint64_t check_time_limit(const limits *self, const context_usage *usage, uint64_t now) {
  uint64_t limit = self->time.nanoseconds, elapsed = get_elapsed_time(usage, now);
  if (!limit || usage->active_thread_count == 0) return SONDE__NO_DEADLINE;
  if (elapsed < limit) return now + (limit - elapsed);
  char reason[80];
  (void)snprintf(reason, sizeof reason, "the time limit of %g ms was exceeded",
                 (double)limit / 1e6);
  sonde_context_stop(usage->context, reason);
  return SONDE__NO_DEADLINE;
}

static uint64_t check_time_limits(void *data, uint64_t now) {
  const limits *self = data;
  uint64_t next_deadline = SONDE__NO_DEADLINE;
  for (const context_usage *usage = self->usages; usage; usage = usage->hh.next) {
    uint64_t deadline = check_time_limit(self, usage, now);
    if (deadline < next_deadline) next_deadline = deadline;
  }
  return next_deadline;
}

// Stops every context in a forked child that cannot restart the timer thread, because the time
// limit could not be enforced.
static void stop_all_contexts(void *data) {
  const limits *self = data;
  for (const context_usage *usage = self->usages; usage; usage = usage->hh.next)
    sonde_context_stop(usage->context, "--limit.time: cannot start the timer thread after fork");
}

static void record_thread_transition(limits *self, context_usage *usage, bool is_entering) {
  uint64_t now = sonde__get_monotonic_time();
  usage->nanoseconds = get_elapsed_time(usage, now);
  usage->interval_start = now;
  if (is_entering) {
    usage->active_thread_count++;
    if (check_time_limit(self, usage, now) != SONDE__NO_DEADLINE) sonde__timer_wake(&self->timer);
  } else if (usage->active_thread_count > 0) { // the thread may have entered before `usage` existed
    usage->active_thread_count--;
  }
}

// Usage tracking

static sonde_status reset_usage(sonde_limits_service *service, sonde_context *context) {
  limits *self = (limits *)service;
  context_usage *usage = lock_usages_and_find_entry(self, context);
  if (usage) {
    *usage = (context_usage){context, sonde_context_memory(context), usage->active_thread_count,
                             .interval_start = sonde__get_monotonic_time(), .hh = usage->hh};
    sonde__timer_wake(&self->timer);
  }
  unlock_usages(self);
  if (!usage) return SONDE_BAD_ARGUMENT;
  if (self->memory.bytes) sonde_context_limit_memory(context, self->memory.bytes);
  return self->steps ? sonde_context_limit_steps(context, self->steps, nullptr) : SONDE_OK;
}

static sonde_status read_usage(sonde_limits_service *service, sonde_context *context,
                               sonde_usage *out) {
  limits *self = (limits *)service;
  const context_usage *usage = lock_usages_and_find_entry(self, context);
  if (usage) {
    size_t memory = sonde_context_memory(context);
    *out = (sonde_usage){
        .nanoseconds = get_elapsed_time(usage, sonde__get_monotonic_time()),
        .memory = memory > usage->memory_baseline ? memory - usage->memory_baseline : 0,
        .steps = sonde_context_steps(context),
        .depth = usage->depth,
        .output = usage->output,
    };
  }
  unlock_usages(self);
  return usage ? SONDE_OK : SONDE_BAD_ARGUMENT;
}

[[nodiscard]] static bool add_context_usage(limits *self, sonde_context *context) {
  context_usage *usage = calloc(1, sizeof *usage);
  if (!usage) return false;
  usage->context = context;
  pthread_mutex_lock(&self->timer.lock);
  HASH_ADD_PTR(self->usages, context, usage);
  bool is_added = usage->hh.tbl != nullptr;
  unlock_usages(self);
  if (!is_added) free(usage);
  return is_added && reset_usage(&self->service, context) == SONDE_OK;
}

static void on_context_phase(void *data, const sonde_event *event, sonde_context *context,
                             sonde_context_phase phase) {
  limits *self = data;
  if (phase == SONDE_LANGUAGE_INITIALIZED && !add_context_usage(self, context)) {
    sonde_event_fail(event, "out of memory initializing the context's limits");
  }
  if (phase != SONDE_CONTEXT_CLOSED) return;
  context_usage *usage = lock_usages_and_find_entry(self, context);
  if (usage) HASH_DEL(self->usages, usage);
  unlock_usages(self);
  free(usage);
}

static depth_counter *get_depth_counter(limits *self) {
  return sonde__per_thread_get_or_create(&self->depth_counters, sizeof(depth_counter));
}

static void on_thread_phase(void *data, const sonde_event *, sonde_context *context, sonde_thread *,
                            sonde_thread_phase phase) {
  limits *self = data;
  if (phase != SONDE_THREAD_ENTERED && phase != SONDE_THREAD_LEFT) return;
  depth_counter *counter = self->depth ? get_depth_counter(self) : nullptr;
  if (counter) counter->reported_depth = counter->has_bound = 0;
  context_usage *usage = lock_usages_and_find_entry(self, context);
  if (usage) record_thread_transition(self, usage, phase == SONDE_THREAD_ENTERED);
  unlock_usages(self);
}

// Depth limit. A stack walk is exact but slow, so it runs only when `upper_bound` is invalid or
// exceeds the limit.

static bool count_frame(void *depth, const sonde_stack_entry *) {
  ++*(uint64_t *)depth;
  return true;
}

static void on_call(void *data, const sonde_event *event) {
  limits *self = data;
  depth_counter *counter = get_depth_counter(self);
  if (!counter) {
    sonde_event_stop(event, "out of memory allocating the counter for --limit.depth");
    return;
  }
  if (counter->has_bound && ++counter->upper_bound <= counter->reported_depth) return;
  if (!counter->has_bound || counter->upper_bound > self->depth) {
    counter->upper_bound = 0;
    counter->has_bound = true;
    sonde_stack_walk(event->frame, count_frame, &counter->upper_bound);
  }
  context_usage *usage = lock_usages_and_find_entry(self, sonde_frame_context(event->frame));
  bool exceeds_limit = usage && counter->upper_bound > self->depth;
  if (counter->upper_bound <= self->depth && counter->upper_bound > counter->reported_depth)
    counter->reported_depth = counter->upper_bound;
  if (usage && counter->reported_depth > usage->depth) usage->depth = counter->reported_depth;
  unlock_usages(self);
  if (exceeds_limit)
    sonde_event_stop(event, "the depth limit of %u calls was exceeded", self->depth);
}

// A stack walk skips the frames for which sonde_frame_is_listed is false, so a return from such a
// frame must not decrement `upper_bound`.
static void on_return(void *data, const sonde_event *event, sonde_value) {
  depth_counter *counter = get_depth_counter(data);
  if (!counter) return;
  if (counter->upper_bound > 0 && sonde_frame_is_listed(event->frame)) counter->upper_bound--;
}

static void on_fiber_change(void *data, const sonde_event *, const sonde_fiber *,
                            sonde_fiber_change change) {
  depth_counter *counter = change == SONDE_FIBER_RESUMED ? get_depth_counter(data) : nullptr;
  if (counter) counter->has_bound = false;
}

// Output limit

static void on_write(void *data, const sonde_event *event, sonde_stream, const void *bytes,
                     size_t size) {
  (void)bytes;
  limits *self = data;
  context_usage *usage = lock_usages_and_find_entry(self, sonde_frame_context(event->frame));
  bool exceeds_limit = usage && size > self->output.bytes - usage->output;
  if (usage && !exceeds_limit) usage->output += size;
  unlock_usages(self);
  if (exceeds_limit) {
    sonde_event_stop(event, "the output limit of %" PRIu64 " bytes was exceeded",
                     self->output.bytes);
  }
}

// Tool lifecycle

// Releases one reference to the tool's data. The data must outlive the last callback, which may run
// after `dispose` if the tool is stopped.
static void release_limits(void *data) {
  limits *self = data;
  if (--self->reference_count > 0) return;
  context_usage *usage = self->usages;
  HASH_CLEAR(hh, self->usages);
  for (context_usage *next; usage; usage = next) {
    next = usage->hh.next;
    free(usage);
  }
  sonde__thread_list_clear(&self->depth_counters);
  sonde__timer_destroy(&self->timer);
}

// Adds a binding's reference if the attach `status` is SONDE_OK. Returns `status`.
static sonde_status retain_limits_on_success(limits *self, sonde_status status) {
  if (status == SONDE_OK) self->reference_count++;
  return status;
}

static sonde_status attach_listeners(limits *self, sonde_instrumenter *instrumenter,
                                     sonde_error *error) {
  sonde_context_listener contexts = {on_context_phase, on_thread_phase, release_limits, self,
                                     .include_existing = true};
  sonde_output_listener output = {.on_write = on_write, .on_release = release_limits, .data = self};
  sonde_call_listener calls = {on_call, on_return, .on_release = release_limits, .data = self,
                               .includes_uninstrumented_calls = true};
  sonde_fiber_listener fibers = {on_fiber_change, release_limits, self};
  sonde_status status = retain_limits_on_success(
      self, sonde_attach_context_listener(instrumenter, nullptr, &contexts, nullptr, error));
  if (status == SONDE_OK && self->output.bytes) {
    status = retain_limits_on_success(
        self, sonde_attach_output_listener(instrumenter, &output, nullptr, error));
  }
  if (status != SONDE_OK || !self->depth) return status;
  status = retain_limits_on_success(
      self, sonde_attach_call_listener(instrumenter, nullptr, &calls, nullptr, error));
  if (status != SONDE_OK) return status;
  return retain_limits_on_success(
      self, sonde_attach_fiber_listener(instrumenter, nullptr, &fibers, nullptr, error));
}

static sonde_status create_limits(void *data, sonde_engine *engine,
                                  sonde_instrumenter *instrumenter, sonde_error *error) {
  limits *self = data;
  self->service = (sonde_limits_service){read_usage, reset_usage};
  self->reference_count = 1; // the tool's own reference
  sonde__timer_init(&self->timer, check_time_limits, self);
  self->timer.on_restart_failure = stop_all_contexts;
  sonde_status status = sonde_service_register(engine, SONDE_LIMITS_SERVICE, self, error);
  if (status == SONDE_OK && self->time.nanoseconds)
    status = sonde__timer_start(&self->timer, error);
  return status == SONDE_OK ? attach_listeners(self, instrumenter, error) : status;
}

// The engine blocks context creation and deletion during this call.
static void dispose_limits(void *data) {
  limits *self = data;
  sonde__timer_stop(&self->timer);
  for (const context_usage *usage = self->usages; usage; usage = usage->hh.next) {
    if (self->memory.bytes) sonde_context_limit_memory(usage->context, 0);
    // The status is ignored, because `dispose` cannot report a failure.
    if (self->steps) (void)sonde_context_limit_steps(usage->context, 0, nullptr);
  }
  release_limits(self);
}

static const char *const services[] = {SONDE_LIMITS_SERVICE, nullptr};

const sonde_tool sonde_limits = {
    .id = "limit",
    .abi = SONDE_TOOL_ABI,
    .options = options,
    .data_size = sizeof(limits),
    .create = create_limits,
    .dispose = dispose_limits,
    .services = services,
};
