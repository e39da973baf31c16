// The allocation profiler. Each allocation is attributed to its call stack, under a marker node for
// its type. Each allocated value is also tracked, so that freeing it decrements the live counts.
#include "../merge/readers.h"
#include "call_tree.h"
#include "exit_roots.h"
#include "threads.h"
#include <sonde/array.h>
#include <sonde/profile.h>

enum { BYTES, OBJECTS, LIVE_BYTES, LIVE_OBJECTS };

const sonde__profile_schema sonde__allocations_schema = {
    "allocations",
    "Allocated bytes",
    4,
    {{"bytes", "bytes", "alloc_space"},
     {"objects", "count", "alloc_objects"},
     {"live_bytes", "bytes", "inuse_space"},
     {"live_objects", "count", "inuse_objects"}}};

// The amounts to subtract when a tracked value is freed. The entry's index is the tracking token.
typedef struct live_allocation {
  sonde__tree_node *node; // nullptr while the entry is on the free list
  union {
    uint64_t bytes;
    size_t next_free; // the next free entry's index plus 1, or 0 at the list's end
  };
  bool is_object; // false if the allocation grew an existing object
} live_allocation;

// The tracked values of one context.
typedef struct tracked_heap {
  const sonde_context *context;
  SONDE_ARRAY(live_allocation) entries;
  size_t first_free; // the first free entry's index plus 1, or 0 if the free list is empty
  UT_hash_handle hh;
} tracked_heap;

typedef struct profiler {
  sonde__recording recording;
  sonde__call_tree tree;
  sonde__thread_list threads;
  sonde_binding *allocation_binding, *context_binding;
  sonde__exit_roots exit_roots;

  tracked_heap *heaps, *cached_heap;
} profiler;

static const sonde_option options[] = {
    SONDE__RECORDING_OPTIONS("allocations", profiler,
                             "profile allocations: a summary, or a FILE as for --profile"),
    {},
};

// Callers of the functions from find_heap to record_allocation hold the recording's lock. These
// functions fail only on allocation failure.

static tracked_heap *find_heap(profiler *self, const sonde_context *context) {
  tracked_heap *found = self->cached_heap;
  if (!found || found->context != context) HASH_FIND_PTR(self->heaps, &context, found);
  return self->cached_heap = found;
}

static tracked_heap *add_heap(profiler *self, const sonde_context *context) {
  tracked_heap *added = malloc(sizeof *added);
  if (!added) return nullptr;
  *added = (tracked_heap){.context = context};
  HASH_ADD_PTR(self->heaps, context, added);
  if (added->hh.tbl) return added;
  free(added);
  return nullptr;
}

static void remove_heap(profiler *self, tracked_heap *heap) {
  HASH_DEL(self->heaps, heap);
  self->cached_heap = nullptr;
  sonde_array_free(&heap->entries);
  free(heap);
}

[[nodiscard]] static bool track_allocation(profiler *self, const sonde_event *event,
                                           sonde_value value, live_allocation entry) {
  const sonde_context *context = sonde_frame_context(event->frame);
  tracked_heap *heap = find_heap(self, context);
  if (!heap) heap = add_heap(self, context);
  if (!heap) return false;
  size_t index = heap->first_free ? heap->first_free - 1 : heap->entries.count;
  if (heap->first_free) {
    heap->first_free = heap->entries.items[index].next_free;
    heap->entries.items[index] = entry;
  } else if (!sonde_array_push(&heap->entries, entry)) {
    return false;
  }
  return sonde_event_track(event, value, index) == SONDE_OK;
}

[[nodiscard]] static bool record_allocation(profiler *self, const sonde_event *event,
                                            sonde_value value, live_allocation entry) {
  sonde_frame *frame = event->frame;
  const sonde__per_thread *thread = sonde__per_thread_get_or_create(&self->threads, sizeof *thread);
  sonde__tree_node *node;
  if (!thread || !sonde__tree_add_stack(&self->tree, &self->recording.source_filter, thread->number,
                                        frame, &node)) {
    return false;
  }
  if (!node) return true;

  const sonde_language *language = sonde_context_language(sonde_frame_context(frame));
  const char *name = language->name_type ? language->name_type(value) : "value";
  char type[64] = "("; // Formatted without snprintf, which would double the cost per allocation.
  memcpy(mempcpy(type + 1, name, strnlen(name, sizeof type - 3)), ")", 2);
  entry.node = sonde__tree_intern_marker(&self->tree, node, type);
  if (!entry.node) return false;
  uint64_t *values = entry.node->values;
  values[BYTES] += entry.bytes;
  values[LIVE_BYTES] += entry.bytes;
  values[OBJECTS] += entry.is_object;
  values[LIVE_OBJECTS] += entry.is_object;
  return track_allocation(self, event, value, entry);
}

static void on_allocated(void *data, const sonde_event *event, const sonde_allocation *allocation) {
  profiler *self = data;
  bool has_grown =
      allocation->size != SONDE_UNKNOWN_SIZE && allocation->size > allocation->old_size;
  live_allocation entry = {.bytes = has_grown ? allocation->size - allocation->old_size : 0,
                           .is_object = allocation->old_size == 0};
  if (!has_grown && !entry.is_object) return;
  pthread_mutex_lock(&self->recording.lock);
  // Ignore a callback that was in progress when recording stopped, because on_freed would never
  // receive the token of its allocation.
  if (event->binding == self->allocation_binding) {
    self->recording.has_lost_data |= !record_allocation(self, event, allocation->value, entry);
  }
  pthread_mutex_unlock(&self->recording.lock);
}

static void on_freed(void *data, const sonde_event *event, uint64_t token) {
  profiler *self = data;
  pthread_mutex_lock(&self->recording.lock);
  tracked_heap *heap = find_heap(self, sonde_frame_context(event->frame));
  if (heap && event->binding == self->allocation_binding) {
    live_allocation *entry = &heap->entries.items[token];
    entry->node->values[LIVE_BYTES] -= entry->bytes;
    entry->node->values[LIVE_OBJECTS] -= entry->is_object;
    *entry = (live_allocation){.next_free = heap->first_free};
    heap->first_free = token + 1;
  }
  pthread_mutex_unlock(&self->recording.lock);
}

// Runs a final garbage collection, so that unreachable objects are not counted as live.
static void on_context_phase(void *data, const sonde_event *, sonde_context *context,
                             sonde_context_phase phase) {
  profiler *self = data;
  if (phase == SONDE_LANGUAGE_FINALIZED) {
    (void)sonde_context_collect(context, nullptr); // on failure the live counts are upper bounds
    sonde__exit_roots_release(&self->exit_roots, context);
  } else if (phase == SONDE_CONTEXT_CLOSED) {
    pthread_mutex_lock(&self->recording.lock);
    tracked_heap *heap = find_heap(self, context);
    if (heap) remove_heap(self, heap);
    pthread_mutex_unlock(&self->recording.lock);
  }
}

static sonde_status attach_profiler(sonde__recording *recording, sonde_error *error) {
  profiler *self = (profiler *)recording;
  sonde__tree_set_recording(recording, true);
  sonde_instrumenter *instrumenter = recording->instrumenter;
  sonde_context_listener contexts = {on_context_phase, .on_release = sonde__recording_release,
                                     .data = self};
  sonde_status status = sonde__recording_retain_on_success(
      recording, sonde_attach_context_listener(instrumenter, nullptr, &contexts,
                                               &self->context_binding, error));
  if (status == SONDE_OK) status = sonde__exit_roots_attach(&self->exit_roots, error);
  if (status != SONDE_OK) return status;

  sonde_allocation_listener listener = {nullptr, on_allocated, on_freed, sonde__recording_release,
                                        self};
  sonde_binding *binding = nullptr;
  status = sonde_attach_allocation_listener(instrumenter, nullptr, &listener, &binding, error);
  pthread_mutex_lock(&recording->lock);
  self->allocation_binding = binding;
  pthread_mutex_unlock(&recording->lock);
  return sonde__recording_retain_on_success(recording, status);
}

static void detach_profiler(sonde__recording *recording) {
  profiler *self = (profiler *)recording;
  sonde__tree_set_recording(recording, false);
  pthread_mutex_lock(&recording->lock);
  sonde_binding *binding = self->allocation_binding;
  self->allocation_binding = nullptr;
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): HASH_DEL of the head updates `heaps`
  while (self->heaps) remove_heap(self, self->heaps);
  pthread_mutex_unlock(&recording->lock);
  sonde_binding_dispose(binding);
  sonde__exit_roots_detach(&self->exit_roots);
  sonde_binding_dispose(self->context_binding);
  self->context_binding = nullptr;
}

// The parent reports the objects that it allocated, so freeing such an object in the child
// subtracts nothing.
static void reset_profiler_counts(sonde__recording *recording) {
  profiler *self = (profiler *)recording;
  sonde__tree_recording_reset_counts(recording);
  for (const tracked_heap *heap = self->heaps; heap; heap = heap->hh.next) {
    for (size_t i = 0; i < heap->entries.count; i++) {
      live_allocation *entry = &heap->entries.items[i];
      if (entry->node) *entry = (live_allocation){.node = entry->node};
    }
  }
}

static void destroy_profiler(sonde__recording *recording) {
  profiler *self = (profiler *)recording;
  sonde__tree_clear(&self->tree);
  sonde__thread_list_clear(&self->threads);
}

static sonde_status create_profiler(void *data, sonde_engine *engine,
                                    sonde_instrumenter *instrumenter, sonde_error *error) {
  static const sonde__recording_methods methods = {"allocations",
                                                   sonde__tree_formats,
                                                   "the program allocated nothing",
                                                   attach_profiler,
                                                   detach_profiler,
                                                   nullptr,
                                                   sonde__tree_recording_is_empty,
                                                   sonde__tree_recording_clear,
                                                   reset_profiler_counts,
                                                   nullptr};
  profiler *self = data;
  self->recording.methods = &methods;
  self->recording.results = &self->tree;
  self->recording.reader = &sonde__allocations_reader;
  self->recording.destroy = destroy_profiler;
  self->exit_roots.recording = &self->recording;
  self->tree.schema = &sonde__allocations_schema;
  return sonde__recording_create(&self->recording, engine, instrumenter, error);
}

const sonde_tool sonde_allocations = {
    .id = "allocations",
    .abi = SONDE_TOOL_ABI,
    .options = options,
    .data_size = sizeof(profiler),
    .create = create_profiler,
    .finalize = sonde__recording_finalize,
    .dispose = sonde__recording_dispose,
    .services = sonde__recording_services,
};
