// The sampling profiler. A timer adds the elapsed time, as ticks, to every running thread, and each
// thread attributes its ticks to its own stack before that stack next changes. No probes are
// inserted.
#include "../merge/readers.h"
#include "call_tree.h"
#include "threads.h"
#include "timer.h"
#include <sonde/profile.h>

enum { TIME, COMPILED };

const sonde__profile_schema sonde__samples_schema = {
    "profile", "Time", 2, {{"time", "nanoseconds", nullptr}, {"compiled", "nanoseconds", nullptr}}};

typedef struct sampler {
  sonde__recording recording;
  sonde_duration period;

  sonde__call_tree tree;
  sonde__thread_list threads;
  sonde_binding *binding;
  sonde__timer timer;
  uint64_t last_tick; // the previous timer expiry; written by the timer thread
} sampler;

static const sonde_option options[] = {
    SONDE__RECORDING_OPTIONS("profile", sampler,
                             "sample stacks: a summary, or FILE.html, .pb.gz, .folded, "
                             ".speedscope.json or .json"),
    {"profile.period", SONDE_OPTION(sampler, period), .value = "TIME", .preset = "1ms",
     .help = "the sampling interval"},
    {},
};

static uint64_t on_timer_tick(void *data, uint64_t now) {
  sampler *self = data;
  if (self->last_tick) sonde_engine_tick(self->recording.engine, now - self->last_tick);
  self->last_tick = now;
  return now + self->period.nanoseconds;
}

// The caller holds the recording's lock. Returns false on allocation failure.
[[nodiscard]] static bool record_sample(sampler *self, sonde_frame *frame, uint64_t ticks,
                                        bool is_collecting) {
  const sonde__per_thread *thread = sonde__per_thread_get_or_create(&self->threads, sizeof *thread);
  sonde__tree_node *node;
  if (!thread || !sonde__tree_add_stack(&self->tree, &self->recording.source_filter, thread->number,
                                        frame, &node)) {
    return false;
  }
  if (!node) return true;
  if (is_collecting) {
    node = sonde__tree_intern_marker(&self->tree, node, "(collector)");
    if (!node) return false;
  }
  node->values[TIME] += ticks;
  if (frame->code && !is_collecting) node->values[COMPILED] += ticks;
  return true;
}

static void on_sample(void *data, const sonde_event *event, uint64_t ticks, bool is_collecting) {
  sampler *self = data;
  pthread_mutex_lock(&self->recording.lock);
  self->recording.has_lost_data |= !record_sample(self, event->frame, ticks, is_collecting);
  pthread_mutex_unlock(&self->recording.lock);
}

static sonde_status attach_sampler(sonde__recording *recording, sonde_error *error) {
  sampler *self = (sampler *)recording;
  sonde__tree_set_recording(recording, true);
  if (self->period.nanoseconds < 10000) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "--profile.period must be at least 10us, not %gus",
                           (double)self->period.nanoseconds / 1e3);
  }
  sonde_sample_listener listener = {on_sample, sonde__recording_release, self};
  sonde_status status = sonde__recording_retain_on_success(
      recording, sonde_attach_sample_listener(recording->instrumenter, nullptr, &listener,
                                              &self->binding, error));
  self->last_tick = 0;
  return status == SONDE_OK ? sonde__timer_start(&self->timer, error) : status;
}

static void detach_sampler(sonde__recording *recording) {
  sampler *self = (sampler *)recording;
  sonde__tree_set_recording(recording, false);
  sonde__timer_stop(&self->timer);
  sonde_binding_dispose(self->binding);
  self->binding = nullptr;
}

static void destroy_sampler(sonde__recording *recording) {
  sampler *self = (sampler *)recording;
  sonde__tree_clear(&self->tree);
  sonde__thread_list_clear(&self->threads);
  sonde__timer_destroy(&self->timer);
}

static sonde_status create_sampler(void *data, sonde_engine *engine,
                                   sonde_instrumenter *instrumenter, sonde_error *error) {
  static const sonde__recording_methods methods = {"profile",
                                                   sonde__tree_formats,
                                                   "the program ended before the first sample",
                                                   attach_sampler,
                                                   detach_sampler,
                                                   nullptr,
                                                   sonde__tree_recording_is_empty,
                                                   sonde__tree_recording_clear,
                                                   sonde__tree_recording_clear,
                                                   nullptr};
  sampler *self = data;
  self->recording.methods = &methods;
  self->recording.results = &self->tree;
  self->recording.reader = &sonde__samples_reader;
  self->recording.destroy = destroy_sampler;
  self->tree.schema = &sonde__samples_schema;
  self->tree.period = self->period.nanoseconds;
  sonde__timer_init(&self->timer, on_timer_tick, self);
  return sonde__recording_create(&self->recording, engine, instrumenter, error);
}

const sonde_tool sonde_profile = {
    .id = "profile",
    .abi = SONDE_TOOL_ABI,
    .options = options,
    .data_size = sizeof(sampler),
    .create = create_sampler,
    .finalize = sonde__recording_finalize,
    .dispose = sonde__recording_dispose,
    .services = sonde__recording_services,
};
