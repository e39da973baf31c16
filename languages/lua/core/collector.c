#include "core/call.h"
#include "core/error.h"
#include "core/gc_mark.h"
#include "core/metatable.h"
#include <sys/param.h>

// Minimum heap growth between collections, in bytes. It is small enough to fit in a CPU cache.
constexpr size_t MIN_HEAP_GROWTH = 768UL * 1024;
// The same minimum for a state whose host observes, and may limit, its memory usage.
constexpr size_t MIN_HOST_HEAP_GROWTH = 32UL * 1024;

void sl_schedule_collection(sl_state *state) {
  const sl_collector *self = &state->collector;
  size_t growth = self->pause > 100 ? self->live_size / 100 * (size_t)(self->pause - 100) : 0;
  // Grow by at least `live_size / 8` even if `pause` is small, so that the collection cost stays
  // proportional to the number of bytes allocated.
  if (growth < self->live_size / 8) growth = self->live_size / 8;
  const sl_host_memory *host = &state->heap.host;
  growth = MAX(growth, sl_has_host_allocator(host) ? MIN_HOST_HEAP_GROWTH : MIN_HEAP_GROWTH);
  size_t threshold = self->is_stressed ? 0 : self->live_size + growth;
  if (self->is_stopped) threshold = SIZE_MAX;
  state->heap.threshold = host->needs_collection ? 0 : threshold;
}

// Dead temporaries can make `live_size` differ slightly between execution tiers. Rounding it down
// to a power of two keeps that difference from affecting the step count.
sonde_value sl_count_collection_steps(sonde_frame *frame) {
  size_t size = sl_get_state(frame)->collector.live_size;
  return sl_count_byte_steps(frame, size ? (size_t)1 << (63 - __builtin_clzll(size)) : 0);
}

sonde_value sl_force_collection(sonde_frame *frame) {
  sl_collector *self = &sl_get_state(frame)->collector;
  self->is_forced = true;
  sonde_value result = sonde_collect(frame);
  self->is_forced = false;
  SL_TRY(result);
  return sl_count_collection_steps(frame);
}

static bool *get_finalizer_flag(sonde_value object) {
  if (object.type == SL_TABLE) return &sl_as_table(object)->has_finalizer;
  return &((sl_userdata *)sonde_as_pointer(object))->has_finalizer;
}

bool sl_register_finalizer(sl_state *state, sonde_value object) {
  if (*get_finalizer_flag(object) || state->collector.is_closing) return true;
  return *get_finalizer_flag(object) = sonde_array_push(&state->collector.finalizable, object);
}

// Moves unreachable finalizable objects, or all of them if `includes_reachable`, to
// `pending_finalization`, newest first. On allocation failure an object stays in `finalizable`.
static void queue_finalizers(sl_collector *self, bool includes_reachable) {
  sl_value_array *list = &self->finalizable;
  for (size_t i = list->count; i-- > 0;) {
    if ((includes_reachable || !sl_is_reachable(list->items[i])) &&
        sonde_array_push(&self->pending_finalization, list->items[i])) {
      list->items[i] = sonde_null();
    }
  }
  size_t retained_count = 0;
  for (size_t i = 0; i < list->count; i++) {
    if (!sl_is_nil(list->items[i])) list->items[retained_count++] = list->items[i];
  }
  list->count = retained_count;
}

static void mark_objects_transitively(sl_marker *marker, const sl_value_array *list, size_t first) {
  for (size_t i = first; i < list->count; i++) sl_mark_value(marker, list->items[i]);
  sl_mark_reachable_objects(marker);
}

static void unload_prototype(const sl_state *state, const sl_prototype *prototype) {
  sonde_root_unload(prototype->root);
  sonde_release_memory(state->heap.thread, prototype->tree_size);
  if (sl_is_marked(prototype->source_size)) return;
  sonde_release_memory(state->heap.thread, *prototype->source_size);
  *prototype->source_size = 0; // shared by the chunk's functions, so release the size only once
}

// Deletes the fibers of unmarked coroutines and unloads unmarked prototypes. Fibers are deleted
// first, because their frames may reference the prototypes' roots.
static void free_external_resources(sl_state *state) {
  for (sl_coroutine **link = &state->coroutines; *link;) {
    sl_coroutine *coroutine = *link;
    if (sl_is_marked(coroutine)) {
      link = &coroutine->next;
      continue;
    }
    if (coroutine->fiber) sonde_fiber_delete(coroutine->fiber);
    *link = coroutine->next;
  }
  for (sl_prototype **link = &state->prototypes; *link;) {
    sl_prototype *prototype = *link;
    if (sl_is_marked(prototype)) {
      link = &prototype->next;
      continue;
    }
    unload_prototype(state, prototype);
    *link = prototype->next;
  }
}

// Adds the unreachable coroutines that have frames to `out`, and marks them so that they survive
// this collection, because exit listeners may inspect their variables. Weak references to these
// coroutines have already been cleared.
static void retain_abandoned_coroutines(sl_marker *marker, sl_value_array *out) {
  for (sl_coroutine *coroutine = marker->state->coroutines; coroutine;
       coroutine = coroutine->next) {
    if (!coroutine->fiber || sl_is_marked(coroutine)) continue;
    if (!sonde_array_push(out, sonde_pointer(SL_THREAD, coroutine))) break;
  }
  if (out->count == 0) return;
  mark_objects_transitively(marker, out, 0);
  if (marker->has_failed) return;
  sl_clear_weak_values(marker);
  sl_clear_weak_keys(marker);
}

static void shrink_internal_arrays(sl_state *state) {
  state->heap.is_shrinking = true;
  sl_string_table_shrink(state, state->heap.host.needs_collection);
  sl_shape_tree_shrink(state);
  sl_shrink_results(state);
  state->heap.is_shrinking = false;
}

static void collect_garbage(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  sl_collector *self = &state->collector;
  sl_marker marker = {.state = state};
  sl_value_array abandoned = {};
  self->collection_count++;
  sl_flush_method_cache(state);
  state->heap.threshold = SIZE_MAX; // the collector's allocations must not request a collection
  sl_heap_clear_marks(&state->heap);
  sl_mark_roots(&marker, frame);
  mark_objects_transitively(&marker, &self->pending_finalization, self->next_pending_index);

  // An object resurrected for finalization is removed from weak values, but remains a weak key.
  if (!marker.has_failed) {
    sl_clear_weak_values(&marker);
    queue_finalizers(self, false);
    mark_objects_transitively(&marker, &self->pending_finalization, self->next_pending_index);
    mark_objects_transitively(&marker, &self->finalizable, 0);
  }
  if (!marker.has_failed) {
    sl_clear_weak_values(&marker);
    sl_clear_weak_keys(&marker);
    if (sonde_exits_watched(frame)) retain_abandoned_coroutines(&marker, &abandoned);
  }
  if (!marker.has_failed) {
    sonde_report_freed(frame, sl_is_reachable);
    free_external_resources(state);
    sl_shape_tree_sweep(&state->shapes);
    sl_string_table_sweep(&state->strings);
    sl_heap_free_unmarked_blocks(&state->heap, marker.external_size);
    shrink_internal_arrays(state);
  }
  state->heap.host.needs_collection = false;
  sl_retry_rejected_requests(&state->heap.host);
  self->live_size = state->heap.size + marker.slot_count * sizeof(sonde_slot);
  sl_schedule_collection(state);
  (void)sl_count_value_steps(frame, marker.rescanned_count);
  sl_marker_destroy(&marker);
  for (size_t i = 0; i < abandoned.count; i++) {
    sl_coroutine_discard(frame, sonde_as_pointer(abandoned.items[i]), false);
  }
  sonde_array_free(&abandoned);
}

// A native function whose argument is the error value.
static sonde_value emit_finalizer_warning(sonde_frame *frame) {
  sonde_value error = sonde_load(&frame->slots[0]);
  const char *message =
      sl_is_string(error) ? sl_as_string(error)->bytes : "error object is not a string";
  const char *const pieces[] = {"error in ", "__gc", " (", message, ")", nullptr};
  for (size_t i = 0; pieces[i]; i++) SL_TRY(sl_emit_warning(frame, pieces[i], pieces[i + 1]));
  return sonde_null();
}

// The call keeps `error` alive, because the host's warning function may collect garbage.
static sonde_value warn_finalizer_error(sonde_frame *frame, sonde_value error) {
  sonde_slot *call_slots = sonde_frame_top(frame);
  sonde_store(&call_slots[0], sonde_null());
  sonde_store(&call_slots[1], error);
  return sonde_call_native(frame, emit_finalizer_warning, call_slots, 1);
}

// Returns whether `result` is a SONDE_KILL completion caused by a resource limit, a tool or the
// host rather than by os.exit.
static bool is_termination(sonde_value result) {
  return sonde_completion_of(result) == SONDE_KILL && sonde_payload(result).type != SONDE_INTEGER;
}

static sonde_value run_finalizers(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  sl_collector *self = &state->collector;
  sonde_value result = sonde_null();
  self->is_finalizing = true;
  state->running->non_yieldable_depth++;
  while (self->next_pending_index < self->pending_finalization.count && !sonde_is_abrupt(result)) {
    sonde_value object = self->pending_finalization.items[self->next_pending_index++];
    *get_finalizer_flag(object) = false;
    sonde_value finalizer = sl_get_metamethod(state, object, SL_NAME_GC);
    if (sl_is_nil(finalizer)) continue;
    result = sl_call_function_protected(frame, finalizer, object, nullptr);
    // If the finalizer is terminated at shutdown, keep `object` pending, so that destroy_state can
    // release its off-heap memory.
    if (self->is_closing && is_termination(result)) self->next_pending_index--;
    if (sonde_completion_of(result) == SONDE_ERROR)
      result = warn_finalizer_error(frame, sonde_payload(result));
  }
  if (self->next_pending_index == self->pending_finalization.count)
    self->next_pending_index = self->pending_finalization.count = 0;
  state->running->non_yieldable_depth--;
  self->is_finalizing = false;
  return sonde_is_abrupt(result) ? result : sonde_null();
}

// Runs the pending finalizers in a separate frame. If the stack is full, they are deferred to the
// next collection.
static sonde_value call_finalizers(sonde_frame *frame, sonde_slot *top) {
  sonde_slot *call_slots =
      sonde_window_open(frame, top, 0, 1 + SONDE_MAX_FRAME_ROOTS + SONDE_RESERVED_SLOT_COUNT);
  if (!call_slots) return sonde_null();
  sonde_store(call_slots, sonde_null());
  sonde_value result = sonde_call_native(frame, run_finalizers, call_slots, 0);
  sonde_window_close(frame, top, call_slots);
  return result;
}

sonde_value sl_collect_garbage(sonde_frame *frame, sonde_slot *top) {
  sl_state *state = sl_get_state(frame);
  sl_collector *self = &state->collector;
  sl_host_memory *host = &state->heap.host;
  bool is_forced = self->is_forced;
  self->is_forced = false; // a collection during a finalizer is not forced
  bool defers_finalizers =
      self->is_finalizing || (host->needs_collection && self->is_stopped && !is_forced);
  collect_garbage(frame);
  if (self->pending_finalization.count > 0 && !defers_finalizers) {
    // A request that is still rejected must not fail a finalizer. It is retried once more, because
    // only a second collection frees the finalized objects.
    size_t rejected_size = host->rejected_size;
    host->rejected_size = 0;
    SL_TRY(call_finalizers(frame, top));
    host->rejected_size = MAX(host->rejected_size, rejected_size);
    if (rejected_size > 0) collect_garbage(frame);
  }
  if (host->rejected_size == 0) return sonde_null();

  // Collect again at the next opportunity: either to free what the error makes unreachable, or to
  // raise the error that lua_gc must not raise.
  host->needs_collection = true;
  sl_heap_request_emergency_collection(&state->heap);
  if (is_forced) return sonde_null();
  sl_clear_rejected_requests(host);
  return sl_raise_memory_error(frame);
}

sonde_value sl_finalize_all_objects(sonde_frame *base) {
  sl_state *state = sl_get_state(base);
  state->collector.is_closing = true;
  queue_finalizers(&state->collector, true);
  // After os.exit with `close` set, the remaining finalizers run, and may replace the exit status.
  sonde_value result = sonde_null();
  for (;;) {
    sonde_value completion = run_finalizers(base);
    if (!sonde_is_abrupt(completion)) return result;
    result = completion;
    if (state->skips_finalizers || sonde_payload(result).type != SONDE_INTEGER) return result;
  }
}

void sl_discard_all_coroutines(sonde_frame *base) {
  if (!sonde_exits_watched(base)) return;
  const sl_state *state = sl_get_state(base);
  const sl_coroutine *suspended = state->coroutines;
  while (suspended && (!suspended->fiber || suspended == state->running))
    suspended = suspended->next;
  if (!suspended) return;
  collect_garbage(base); // discards the unreachable coroutines
  for (sl_coroutine *coroutine = state->coroutines; coroutine; coroutine = coroutine->next) {
    sl_coroutine_discard(base, coroutine, true);
  }
}

void sl_collector_destroy(sl_collector *self) {
  sonde_array_free(&self->finalizable);
  sonde_array_free(&self->pending_finalization);
}
