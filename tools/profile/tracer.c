// The tracer, which records every call. Each fiber has a *track*: a shadow stack of call tree
// nodes. At each event, the time since the thread's previous event is attributed to the top of the
// running track, so a suspended coroutine accumulates no time.
#include "../merge/readers.h"
#include "call_tree.h"
#include "clock.h"
#include "threads.h"
#include "timeline.h"
#include <sonde/array.h>
#include <sonde/profile.h>

enum { TIME, CALLS };

const sonde__profile_schema sonde__calls_schema = {
    "trace", "Traced time", 2, {{"time", "nanoseconds", nullptr}, {"calls", "count", nullptr}}};

typedef struct active_call {
  const sonde_frame *frame;
  sonde__tree_node *node; // nullptr for an excluded call, whose time goes to `attributed_node`
  sonde__tree_node *attributed_node;
  uint64_t start;
} active_call;

typedef struct track {
  const sonde_fiber *fiber;
  uint32_t number;
  uint32_t thread;             // the number of the thread, or 0 for a coroutine
  sonde__tree_node *root_node; // the thread node, or its "(coroutines)" marker
  SONDE_ARRAY(active_call) calls;
  UT_hash_handle hh;
} track;

typedef struct thread_timer {
  sonde__per_thread base;
  uint64_t last_event_time;      // the time of the thread's previous event
  const sonde_fiber *host_fiber; // the key of the thread's newest host track; never dereferenced
} thread_timer;

typedef struct tracer {
  sonde__recording recording;
  bool has_timeline;

  sonde__call_tree tree;
  sonde__timeline timeline;
  sonde__clock clock;
  sonde__thread_list thread_timers;
  sonde_binding *call_binding, *fiber_binding;
  bool is_enabled; // checked by callbacks, which may still be in progress after a stop
  track *tracks, *cached_track;
  uint32_t track_count;
} tracer;

static const sonde_option options[] = {
    SONDE__RECORDING_OPTIONS("trace", tracer,
                             "time every call: a summary, a timeline in FILE.json, or FILE.html, "
                             ".pb.gz or .folded"),
    {"trace.timeline", SONDE_OPTION(tracer, has_timeline),
     .help = "record a timeline for the recorder service, in any report format"},
    {},
};

// Callers of the functions from find_track to record_return hold the recording's lock. These
// functions fail only on allocation failure.

static track *find_track(tracer *self, const sonde_fiber *fiber) {
  track *found = self->cached_track;
  if (!found || found->fiber != fiber) HASH_FIND_PTR(self->tracks, &fiber, found);
  return self->cached_track = found;
}

static void write_track_name(tracer *self, const track *call_track) {
  sonde__timeline_set_track_name(&self->timeline, call_track->number,
                                 call_track->thread ? "thread" : "coroutine",
                                 call_track->thread ? call_track->thread : call_track->number);
}

static track *add_track(tracer *self, const sonde_event *event, uint32_t thread) {
  sonde__call_tree *tree = &self->tree;
  bool is_coroutine = sonde_fiber_can_yield(event->frame);
  sonde__tree_node *root_node = sonde__tree_intern_thread(tree, thread);
  if (root_node && is_coroutine)
    root_node = sonde__tree_intern_marker(tree, root_node, "(coroutines)");
  track *added = root_node ? malloc(sizeof *added) : nullptr;
  if (!added) return nullptr;
  *added = (track){sonde_event_fiber(event), ++self->track_count, is_coroutine ? 0 : thread,
                   .root_node = root_node};
  HASH_ADD_PTR(self->tracks, fiber, added);
  if (!added->hh.tbl) {
    free(added);
    return nullptr;
  }
  write_track_name(self, added);
  return added;
}

// A fiber that runs a call from the host reports no end. The thread's previous host track is
// therefore reused if it is idle, so that memory does not grow with the number of contexts.
static track *acquire_track(tracer *self, const sonde_event *event, thread_timer *timer) {
  if (sonde_fiber_can_yield(event->frame)) return add_track(self, event, timer->base.number);
  track *previous = find_track(self, timer->host_fiber);
  timer->host_fiber = sonde_event_fiber(event);
  if (!previous || previous->thread != timer->base.number || previous->calls.count > 0)
    return add_track(self, event, timer->base.number);
  HASH_DEL(self->tracks, previous);
  previous->fiber = timer->host_fiber;
  HASH_ADD_PTR(self->tracks, fiber, previous);
  if (previous->hh.tbl) return previous;
  sonde_array_free(&previous->calls);
  free(previous);
  return self->cached_track = nullptr;
}

// Returns nullptr if `call_track` is nullptr or has no active call.
static const active_call *get_top_call(const track *call_track) {
  if (!call_track || call_track->calls.count == 0) return nullptr;
  return &call_track->calls.items[call_track->calls.count - 1];
}

static void write_call(tracer *self, const track *call_track, size_t index, uint64_t end,
                       FILE *out) {
  const active_call *call = &call_track->calls.items[index];
  if (!call->node) return;
  sonde__timed_call timed = {call_track->number, call->node->key.function, call->start, end};
  sonde__timeline_write_call(&self->timeline, timed, out);
}

// Writes the active calls of `call_track` as if they ended now.
static void write_active_calls(tracer *self, const track *call_track, FILE *out) {
  if (!self->timeline.spool) return;
  for (size_t i = call_track->calls.count; i-- > 0;)
    write_call(self, call_track, i, sonde__clock_read(&self->clock), out);
}

static void remove_track(tracer *self, track *call_track) {
  write_active_calls(self, call_track, self->timeline.spool);
  HASH_DEL(self->tracks, call_track);
  self->cached_track = nullptr;
  sonde_array_free(&call_track->calls);
  free(call_track);
}

static bool copy_frame_name(void *name, const sonde_stack_entry *entry) {
  *(const char **)name = entry->name;
  return false;
}

// Returns nullptr on allocation failure.
static const sonde__function *intern_frame_function(tracer *self, sonde_frame *frame) {
  sonde__function_table *functions = &self->tree.functions;
  if (frame->root)
    return sonde__intern_root_function(functions, &self->recording.source_filter, frame->root);
  const char *name = "?";
  sonde_stack_walk(frame, copy_frame_name, (void *)&name);
  return sonde__intern_named_function(functions, name);
}

[[nodiscard]] static bool push_call(tracer *self, track *call_track, sonde_frame *frame,
                                    uint64_t now) {
  const sonde__function *function = intern_frame_function(self, frame);
  if (!function) return false;
  const active_call *caller = get_top_call(call_track);
  active_call call = {
      .frame = frame, .attributed_node = caller ? caller->attributed_node : nullptr, .start = now};

  // A native function is excluded if its caller is excluded.
  if (frame->root ? !function->is_excluded : !caller || caller->node) {
    sonde__tree_node *parent = call.attributed_node ? call.attributed_node : call_track->root_node;
    if (parent->depth == SONDE__MAX_STACK_DEPTH)
      parent = parent->key.parent; // calls beyond SONDE__MAX_STACK_DEPTH are recorded at that depth
    call.node = call.attributed_node = sonde__tree_intern_child(&self->tree, parent, function, 0);
    if (!call.node) return false;
    call.node->values[CALLS]++;
  }
  // NOLINTNEXTLINE(*.NullDereference): an array with capacity has items
  return sonde_array_push(&call_track->calls, call);
}

// Attributes the time up to `now` to the running call, and sets `*running` to the track of the
// event's fiber, or nullptr. Returns the thread's timer, or nullptr on allocation failure.
static thread_timer *attribute_elapsed_time(tracer *self, const sonde_event *event, uint64_t now,
                                            track **running) {
  thread_timer *timer = sonde__per_thread_get_or_create(&self->thread_timers, sizeof *timer);
  self->recording.has_lost_data |= !timer;
  *running = find_track(self, sonde_event_fiber(event));
  if (!timer) return nullptr;
  const active_call *call = get_top_call(*running);
  if (call && call->attributed_node)
    call->attributed_node->values[TIME] += now - timer->last_event_time;
  timer->last_event_time = now;
  return timer;
}

static void record_call(tracer *self, const sonde_event *event, uint64_t now) {
  track *running;
  thread_timer *timer = attribute_elapsed_time(self, event, now, &running);
  if (!timer || !sonde_frame_is_listed(event->frame)) return;
  if (!running) running = acquire_track(self, event, timer);
  self->recording.has_lost_data |= !running || !push_call(self, running, event->frame, now);
}

// Pops the returning call from the running track. Ignores a frame that is not on the track, such as
// a frame that was entered before tracing started.
static void record_return(tracer *self, const sonde_event *event, uint64_t now) {
  track *running;
  attribute_elapsed_time(self, event, now, &running);
  const active_call *call = get_top_call(running);
  if (!call || call->frame != event->frame) return;
  size_t index = --running->calls.count;
  if (self->timeline.spool) write_call(self, running, index, now, self->timeline.spool);
}

static void on_call(void *data, const sonde_event *event) {
  tracer *self = data;
  pthread_mutex_lock(&self->recording.lock);
  if (self->is_enabled) record_call(self, event, sonde__clock_read(&self->clock));
  pthread_mutex_unlock(&self->recording.lock);
}

static void on_return(void *data, const sonde_event *event, sonde_value) {
  tracer *self = data;
  pthread_mutex_lock(&self->recording.lock);
  if (self->is_enabled) record_return(self, event, sonde__clock_read(&self->clock));
  pthread_mutex_unlock(&self->recording.lock);
}

static void on_fiber_change(void *data, const sonde_event *event, const sonde_fiber *fiber,
                            sonde_fiber_change change) {
  tracer *self = data;
  pthread_mutex_lock(&self->recording.lock);
  uint64_t now = sonde__clock_read(&self->clock);
  track *found;
  if (self->is_enabled && event->frame) attribute_elapsed_time(self, event, now, &found);
  bool has_ended = change == SONDE_FIBER_FINISHED || change == SONDE_FIBER_DISCARDED;
  found = has_ended ? find_track(self, fiber) : nullptr;
  if (found) remove_track(self, found);
  pthread_mutex_unlock(&self->recording.lock);
}

static bool write_timeline(void *tree, const sonde__report_context *report) {
  tracer *self = (tracer *)((char *)tree - offsetof(tracer, tree));
  if (!sonde__timeline_begin_report(&self->timeline, report->out)) return false;
  for (const track *call_track = self->tracks; call_track; call_track = call_track->hh.next) {
    write_active_calls(self, call_track, report->out);
  }
  sonde__timeline_end_report(report->out);
  return true;
}

static const sonde__report_format formats[] = {
    {".json", write_timeline},           {".html", sonde__tree_write_html},
    {".pb.gz", sonde__tree_write_pprof}, {".folded", sonde__tree_write_folded},
    {"", sonde__tree_write_summary},     {},
};

static sonde_status attach_tracer(sonde__recording *recording, sonde_error *error) {
  tracer *self = (tracer *)recording;
  sonde__tree_set_recording(recording, true);
  bool has_timeline = self->has_timeline || recording->format->write == write_timeline;
  pthread_mutex_lock(&recording->lock);
  if (recording->format->write != write_timeline) recording->reader = &sonde__calls_reader;
  sonde_status status =
      has_timeline ? sonde__timeline_open(&self->timeline, &recording->run, error) : SONDE_OK;
  self->is_enabled = true;
  pthread_mutex_unlock(&recording->lock);
  if (status != SONDE_OK) return status;

  sonde_fiber_listener fibers = {on_fiber_change, sonde__recording_release, self};
  sonde_call_listener calls = {on_call, on_return, .on_release = sonde__recording_release,
                               .data = self};
  status = sonde__recording_retain_on_success(
      recording, sonde_attach_fiber_listener(recording->instrumenter, nullptr, &fibers,
                                             &self->fiber_binding, error));
  if (status != SONDE_OK) return status;
  return sonde__recording_retain_on_success(
      recording, sonde_attach_call_listener(recording->instrumenter, nullptr, &calls,
                                            &self->call_binding, error));
}

static void detach_tracer(sonde__recording *recording) {
  tracer *self = (tracer *)recording;
  sonde__tree_set_recording(recording, false);
  sonde_binding_dispose(self->call_binding);
  sonde_binding_dispose(self->fiber_binding);
  self->call_binding = self->fiber_binding = nullptr;
  pthread_mutex_lock(&recording->lock);
  self->is_enabled = false;
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): HASH_DEL of the head updates `tracks`
  while (self->tracks) remove_track(self, self->tracks);
  pthread_mutex_unlock(&recording->lock);
}

// Checks call counts rather than nodes, because a thread node exists even if the source filter
// excludes all of its calls.
static bool is_trace_empty(const sonde__recording *recording) {
  const sonde__tree_node *node = ((const tracer *)recording)->tree.nodes;
  while (node && !node->values[CALLS]) node = node->hh.next;
  return !node;
}

static void clear_tracer(sonde__recording *recording) {
  tracer *self = (tracer *)recording;
  sonde__tree_clear(&self->tree);
  sonde__timeline_close(&self->timeline);
}

// Resets the trace in a forked child. The calls that are active at the fork appear in the child's
// timeline with the time of the fork as their start.
static void reset_tracer_counts(sonde__recording *recording) {
  tracer *self = (tracer *)recording;
  sonde__tree_recording_reset_counts(recording);
  sonde__timeline_restart_in_child(&self->timeline);
  for (track *call_track = self->tracks; call_track; call_track = call_track->hh.next) {
    write_track_name(self, call_track);
    for (size_t i = 0; i < call_track->calls.count; i++)
      call_track->calls.items[i].start = sonde__clock_read(&self->clock);
  }
}

static bool add_timeline_report(sonde__recording *recording, FILE *report) {
  return sonde__timeline_add_report(&((tracer *)recording)->timeline, report);
}

static void destroy_tracer(sonde__recording *recording) {
  clear_tracer(recording);
  sonde__thread_list_clear(&((tracer *)recording)->thread_timers);
}

static sonde_status create_tracer(void *data, sonde_engine *engine,
                                  sonde_instrumenter *instrumenter, sonde_error *error) {
  static const sonde__recording_methods methods = {"trace",
                                                   formats,
                                                   "no function was called",
                                                   attach_tracer,
                                                   detach_tracer,
                                                   nullptr,
                                                   is_trace_empty,
                                                   clear_tracer,
                                                   reset_tracer_counts,
                                                   add_timeline_report};
  tracer *self = data;
  self->recording.methods = &methods;
  self->recording.results = &self->tree;
  self->recording.destroy = destroy_tracer;
  self->tree.schema = &sonde__calls_schema;
  return sonde__recording_create(&self->recording, engine, instrumenter, error);
}

// Deletes the timeline's temporary file, because the process may end without disposing the tool.
static sonde_status finalize_tracer(void *data, sonde_error *error) {
  tracer *self = data;
  sonde_status status = sonde__recording_finalize(self, error);
  pthread_mutex_lock(&self->recording.lock);
  if (self->recording.format->write == write_timeline) sonde__timeline_close(&self->timeline);
  pthread_mutex_unlock(&self->recording.lock);
  return status;
}

const sonde_tool sonde_trace = {
    .id = "trace",
    .abi = SONDE_TOOL_ABI,
    .options = options,
    .data_size = sizeof(tracer),
    .create = create_tracer,
    .finalize = finalize_tracer,
    .dispose = sonde__recording_dispose,
    .services = sonde__recording_services,
};
