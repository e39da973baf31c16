// Per-thread storage for execution counters.
//
// Each thread has an array with one value for every possible counter. The array is reserved address
// space, and only touched pages use memory. A probe therefore increments its thread's value without
// a bounds check, and without an atomic add, because there is one writer. A counter's total is the
// sum over all arrays.
//
// Values are never zeroed or moved. The array of an exited thread stays in the totals and is reused
// by the next thread, and a recycled counter continues from its old value, so readers subtract a
// baseline. The tree lock guards everything except the values.
#ifndef SONDE_INSTRUMENT_COUNTER_STORAGE_H
#define SONDE_INSTRUMENT_COUNTER_STORAGE_H

#include "ast/thread.h"
#include <sonde/array.h>

static constexpr int32_t SONDE__NO_COUNTER = -1;

typedef struct sonde__counter_storage {
  int32_t limit;
  bool is_open; // all arrays are mapped, and new arrays are mapped on creation
  struct sonde__thread_counters *threads;      // all per-thread counter arrays
  struct sonde__thread_counters *free_threads; // arrays not assigned to a thread
  uint64_t *sink; // receives increments while events are suppressed; excluded from totals

  int32_t allocated_count;           // the number of counter indexes allocated at least once
  SONDE_ARRAY(int32_t) free_indexes; // released indexes; capacity is at least `allocated_count`
} sonde__counter_storage;

// `limit` is the maximum number of simultaneous counters. No memory is mapped until
// sonde__counters_open, which is idempotent and returns false on allocation failure.
void sonde__counters_init(sonde__counter_storage *self, int32_t limit);
[[nodiscard]] bool sonde__counters_open(sonde__counter_storage *self);
void sonde__counters_destroy(sonde__counter_storage *self);

// sonde__counters_add_thread returns false on allocation failure. sonde__counters_set_suppressed
// must be called on `thread` itself.
[[nodiscard]] bool sonde__counters_add_thread(sonde__counter_storage *self, sonde__thread *thread);
void sonde__counters_remove_thread(sonde__counter_storage *self, sonde__thread *thread);
void sonde__counters_set_suppressed(sonde__counter_storage *self, sonde__thread *thread,
                                    bool is_suppressed);

// sonde__counters_allocate returns SONDE__NO_COUNTER if all counters are in use or on allocation
// failure. Release a counter only when no thread can still increment it.
int32_t sonde__counters_allocate(sonde__counter_storage *self);
void sonde__counters_release(sonde__counter_storage *self, int32_t counter);
bool sonde__counters_is_exhausted(const sonde__counter_storage *self);

uint64_t sonde__counters_get_total(const sonde__counter_storage *self, int32_t counter);

#endif
