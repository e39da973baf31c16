#include "instrument/counter_storage.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <utlist.h>

typedef struct sonde__thread_counters {
  struct sonde__thread_counters *next, *next_free;
  sonde__thread *thread; // nullptr while in `free_threads`
  uint64_t *values;      // nullptr until sonde__counters_open
  bool is_suppressed;
} sonde__thread_counters;

static size_t get_mapping_size(const sonde__counter_storage *self) {
  return (size_t)self->limit * sizeof(uint64_t);
}

static uint64_t *map_counter_values(const sonde__counter_storage *self) {
  void *values = mmap(nullptr, get_mapping_size(self), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (values == MAP_FAILED) return nullptr;
  // Disable transparent huge pages, with which the first counter increment could commit 2 MB.
  (void)madvise(values, get_mapping_size(self), MADV_NOHUGEPAGE);
  return values;
}

// Points the `counters` of `block->thread` to `block->values`, or to `self->sink` if counting is
// suppressed. A running thread reads that pointer without a lock; other threads write it only in
// sonde__counters_open, before any probe increments a counter.
static void update_counter_pointer(const sonde__counter_storage *self,
                                   const sonde__thread_counters *block) {
  if (block->thread)
    block->thread->base.counters = block->is_suppressed ? self->sink : block->values;
}

void sonde__counters_init(sonde__counter_storage *self, int32_t limit) {
  *self = (sonde__counter_storage){.limit = limit};
}

bool sonde__counters_open(sonde__counter_storage *self) {
  if (self->is_open) return true;
  if (!self->sink) self->sink = map_counter_values(self);
  if (!self->sink) return false;
  sonde__thread_counters *block;
  LL_FOREACH(self->threads, block) {
    if (!block->values) block->values = map_counter_values(self);
    if (!block->values) return false;
    update_counter_pointer(self, block);
  }
  self->is_open = true;
  return true;
}

void sonde__counters_destroy(sonde__counter_storage *self) {
  sonde__thread_counters *block, *next;
  LL_FOREACH_SAFE(self->threads, block, next) {
    if (block->values) munmap(block->values, get_mapping_size(self));
    free(block);
  }
  if (self->sink) munmap(self->sink, get_mapping_size(self));
  sonde_array_free(&self->free_indexes);
}

static sonde__thread_counters *acquire_thread_counters(sonde__counter_storage *self) {
  sonde__thread_counters *block = self->free_threads;
  if (block) {
    self->free_threads = block->next_free;
    return block;
  }
  block = calloc(1, sizeof *block);
  if (block && self->is_open) block->values = map_counter_values(self);
  if (!block || (self->is_open && !block->values)) {
    free(block);
    return nullptr;
  }
  LL_PREPEND(self->threads, block);
  return block;
}

bool sonde__counters_add_thread(sonde__counter_storage *self, sonde__thread *thread) {
  thread->counters = acquire_thread_counters(self);
  if (!thread->counters) return false;
  thread->counters->thread = thread;
  sonde__counters_set_suppressed(self, thread, false);
  return true;
}

void sonde__counters_remove_thread(sonde__counter_storage *self, sonde__thread *thread) {
  sonde__thread_counters *block = thread->counters;
  if (!block) return;
  thread->counters = nullptr;
  block->thread = nullptr;
  LL_PREPEND2(self->free_threads, block, next_free);
}

void sonde__counters_set_suppressed(sonde__counter_storage *self, sonde__thread *thread,
                                    bool is_suppressed) {
  thread->counters->is_suppressed = is_suppressed;
  update_counter_pointer(self, thread->counters);
}

bool sonde__counters_is_exhausted(const sonde__counter_storage *self) {
  return self->allocated_count == self->limit && self->free_indexes.count == 0;
}

int32_t sonde__counters_allocate(sonde__counter_storage *self) {
  if (sonde__counters_is_exhausted(self)) return SONDE__NO_COUNTER;
  if (self->free_indexes.count > 0) return sonde_array_pop(&self->free_indexes);
  // Reserve a `free_indexes` element for the new counter, so that sonde__counters_release cannot
  // fail.
  if (!sonde_array_reserve(&self->free_indexes, (size_t)self->allocated_count + 1)) {
    return SONDE__NO_COUNTER;
  }
  return self->allocated_count++;
}

void sonde__counters_release(sonde__counter_storage *self, int32_t counter) {
  self->free_indexes.items[self->free_indexes.count++] = counter;
}

uint64_t sonde__counters_get_total(const sonde__counter_storage *self, int32_t counter) {
  uint64_t sum = 0;
  const sonde__thread_counters *block;
  LL_FOREACH(self->threads, block) {
    // Relaxed: values only increase, so a later total includes any increment that this load misses.
    sum += __atomic_load_n(&block->values[counter], __ATOMIC_RELAXED);
  }
  return sum;
}
