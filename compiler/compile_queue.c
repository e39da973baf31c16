#include "compiler/compile_queue.h"
#include <stdlib.h>
#include <utlist.h>

constexpr uint64_t RUNS_PER_EPOCH = 1 << 20;
// The number of deoptimizations that triggers a unit's first recompilation. A deoptimization costs
// as much as many interpreted runs, but the delay lets the profiles record all new cases first.
constexpr uint32_t DEOPTIMIZATIONS_TO_RECOMPILE = 32;

sonde__unit *sonde__get_or_create_unit(sonde_root *root, sonde__loop *loop) {
  sonde__unit *self = loop ? loop->unit : sonde__as_root(root)->code;
  if (self) return self;
  sonde__unit *owner = loop ? sonde__get_or_create_unit(root, nullptr) : nullptr;
  self = loop && !owner ? nullptr : calloc(1, sizeof *self);
  if (!self) return nullptr;
  self->root = root;
  self->loop = loop;
  self->last_root_rewrite_count = sonde__as_root(root)->rewrite_count;
  if (!loop) return sonde__as_root(root)->code = self;
  self->root_run_count = sonde__get_run_count(root, nullptr);
  self->next_loop = owner->next_loop;
  return owner->next_loop = loop->unit = self;
}

static void dequeue_unit(sonde__compile_queue *self, sonde__unit *unit) {
  if (!unit->thread) return;
  DL_DELETE(self->units, unit);
  self->length--;
  unit->thread = nullptr;
}

void sonde__units_delete(sonde__compile_queue *queue, sonde_root *root) {
  sonde__unit *unit, *next;
  LL_FOREACH_SAFE2((sonde__unit *)sonde__as_root(root)->code, unit, next, next_loop) {
    dequeue_unit(queue, unit);
    free(unit);
  }
  sonde__as_root(root)->code = nullptr;
}

uint64_t sonde__get_run_count(const sonde_root *root, const sonde__loop *loop) {
  const sonde__unit *unit = loop ? loop->unit : sonde__as_root(root)->code;
  uint32_t report_interval = sonde__as_root(root)->shared_state->code.hotness_interval;
  // A relaxed load is sufficient, because the run count may be approximate.
  uint32_t remaining = __atomic_load_n(loop ? &loop->iterations_until_hot : &root->calls_until_hot,
                                       __ATOMIC_RELAXED);
  return (unit ? unit->run_count : 0) +
         (remaining < report_interval ? report_interval - remaining : 0);
}

static void decay_unit_hotness(const sonde__compile_queue *self, sonde__unit *unit) {
  uint64_t epoch = self->total_run_count / RUNS_PER_EPOCH;
  unit->decayed_count = epoch - unit->epoch < 64 ? unit->decayed_count >> (epoch - unit->epoch) : 0;
  unit->epoch = epoch;
}

// Returns the `decayed_count` at which `unit` is enqueued. For a unit with installed code, the
// threshold doubles after each recompilation.
static uint64_t get_compilation_threshold(const sonde__compile_queue *self,
                                          const sonde__unit *unit) {
  return unit->installed_code ? self->threshold << unit->recompilation_count : self->threshold;
}

static void add_unit_hotness(sonde__compile_queue *self, sonde__unit *unit,
                             const sonde_thread *thread, uint64_t count) {
  decay_unit_hotness(self, unit);
  unit->decayed_count += count;
  if (unit->decayed_count < get_compilation_threshold(self, unit) || unit->pending_code ||
      unit->is_not_compilable)
    return;
  if (!unit->thread) {
    DL_APPEND(self->units, unit);
    self->length++;
  }
  unit->thread = thread;
}

// Returns the unit to which the iterations of `loop` are added: the root's unit if the root was
// called since the previous hotness report, otherwise `loop`. Compiling a root includes its loops,
// but affects only future calls.
static sonde__unit *select_compilation_unit(sonde__unit *loop, uint64_t threshold) {
  sonde__unit *root = sonde__as_root(loop->root)->code;
  uint64_t call_count = sonde__get_run_count(loop->root, nullptr);
  if (call_count == loop->root_run_count || root->installed_code || root->is_not_compilable)
    return loop;
  loop->root_run_count = call_count;
  // Halve `decayed_count` if it exceeds `threshold / 2`, and otherwise reset it, so that a loop in
  // long-running calls still reaches `threshold`.
  loop->decayed_count = loop->decayed_count > threshold / 2 ? loop->decayed_count / 2 : 0;
  return root;
}

void sonde__queue_count_runs(sonde__compile_queue *self, sonde__unit *unit,
                             const sonde_thread *thread, uint32_t run_count) {
  self->total_run_count += run_count;
  unit->run_count += run_count;
  if (unit->installed_code) return; // these runs were counted before the code was installed
  add_unit_hotness(self, unit->loop ? select_compilation_unit(unit, self->threshold) : unit, thread,
                   run_count);
}

void sonde__queue_count_deoptimization(sonde__compile_queue *self, sonde__unit *unit,
                                       const sonde_thread *thread) {
  uint64_t count = self->threshold / DEOPTIMIZATIONS_TO_RECOMPILE + 1;
  self->total_run_count += count;
  add_unit_hotness(self, unit, thread, count);
}

sonde__unit *sonde__queue_pop_hottest(sonde__compile_queue *self, const sonde_thread *thread) {
  sonde__unit *hottest = nullptr, *unit, *next;
  DL_FOREACH_SAFE(self->units, unit, next) {
    decay_unit_hotness(self, unit);
    if (unit->decayed_count < self->threshold / 2) {
      dequeue_unit(self, unit);
    } else if (unit->thread == thread &&
               (!hottest || unit->decayed_count > hottest->decayed_count)) {
      hottest = unit;
    }
  }
  if (hottest) dequeue_unit(self, hottest);
  return hottest;
}
