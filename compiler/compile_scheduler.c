// Schedules compilation: counts hotness reports, takes snapshots, runs jobs and installs code.
//
// At most one compilation is in progress. A thread that is running the unit takes the snapshot, and
// only when the worker is idle, so that the profiles are current. The compiler thread then waits
// for the worker; in eager mode, the guest thread waits instead.
#include "compiler/compilation.h"
#include "compiler/jit.h"
#include "compiler/snapshot.h"
#include <errno.h>
#include <semaphore.h>
#include <sonde/helper_thread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr uint32_t DEFAULT_THRESHOLD = 4000;
constexpr uint32_t EAGER_THRESHOLD = 2;
constexpr uint32_t REPORTS_PER_THRESHOLD = 16;
// A unit stays interpreted after this many tree rewrites have invalidated its code.
constexpr uint32_t MAX_REWRITES = 50;

struct sonde__tier {
  sonde__shared_state *shared_state;
  const sonde__tier_settings *settings;
  sonde__compiler compiler; // accessed only by the thread that runs the job

  // Guarded by the tree lock.
  sonde__compile_queue queue;
  sonde__sweeper sweeper;
  sonde__job job;       // `job.code` is nullptr if no job is in progress
  bool is_worker_ready; // the first attempt to start the worker has finished
  bool is_disabled;     // the worker is unavailable, or the tier is being deleted
  bool has_thread;
  uint8_t busy_report_count; // wraps around intentionally
  pid_t host_pid;            // the process that owns the compiler thread and the worker
  pthread_t thread;
  sem_t wakeup_semaphore;
};

static void lock_trees(const sonde__tier *self) {
  pthread_mutex_lock(&self->shared_state->tree_lock);
}

static void unlock_trees_and_start_sweep(sonde__tier *self) {
  bool needs_sweep = sonde__sweeper_prepare(&self->sweeper);
  pthread_mutex_unlock(&self->shared_state->tree_lock);
  if (needs_sweep) sonde__sweeper_start(&self->sweeper);
}

// Job execution

static void discard_job(sonde__tier *self) {
  sonde__code_invalidate(self->job.code, &self->sweeper);
  sonde__sweeper_add(&self->sweeper, self->job.code);
  sonde__job_clear(&self->job);
}

// Installs or discards the job's code. The caller holds the tree lock.
static void finish_job(sonde__tier *self, sonde__compilation_result result,
                       const sonde__compile_report *report) {
  sonde__code *code = self->job.code;
  self->is_disabled |= result == SONDE__RESULT_NO_WORKER;
  if (code->unit && result == SONDE__RESULT_MAPPED) {
    if (self->settings->log) fprintf(self->settings->messages, "%s\n", report->text);
    sonde__code_install(code, &self->sweeper);
    sonde__job_clear(&self->job);
  } else {
    if (code->unit) code->unit->is_not_compilable = result == SONDE__RESULT_NOT_COMPILABLE;
    discard_job(self);
  }
}

// Compiles `self->job` on the calling thread. The caller holds the tree lock, which is released
// during the compilation.
static void run_job_synchronously(sonde__tier *self) {
  sonde__compile_report report;
  pthread_mutex_unlock(&self->shared_state->tree_lock);
  sonde__compilation_result result = sonde__compile_job(&self->compiler, &self->job, &report);
  lock_trees(self);
  finish_job(self, result, &report);
}

static void *run_compiler_thread(void *data) {
  sonde__tier *self = data;
  // Worker startup takes as long as several compilations, so delay the first snapshot until it
  // completes.
  bool has_worker = sonde__compiler_start_worker(&self->compiler);
  lock_trees(self);
  self->is_disabled |= !has_worker;
  self->is_worker_ready = true;
  while (self->job.code || !self->is_disabled) {
    bool has_job = self->job.code != nullptr;
    pthread_mutex_unlock(&self->shared_state->tree_lock);
    sonde__compile_report report;
    sonde__compilation_result result = SONDE__RESULT_CANCELLED;
    if (has_job) {
      result = sonde__compile_job(&self->compiler, &self->job, &report);
    } else {
      sem_wait(&self->wakeup_semaphore);
    }
    lock_trees(self);
    if (has_job) finish_job(self, result, &report);
  }
  pthread_mutex_unlock(&self->shared_state->tree_lock);
  return nullptr;
}

static void start_compiler_thread(sonde__tier *self) {
  int error_number = sonde_helper_thread_start(&self->thread, nullptr, run_compiler_thread, self);
  self->has_thread = error_number == 0;
  self->is_disabled = error_number != 0;
  if (error_number)
    fprintf(self->settings->messages, "sonde: no compiler: %s\n", strerror(error_number));
}

// In a forked child, discards the inherited compiler thread and worker state, so that the child
// starts a new thread and worker.
static void reset_tier_after_fork(sonde__tier *self) {
  pid_t pid = getpid();
  if (pid == self->host_pid) return;
  self->host_pid = pid;
  self->has_thread = self->is_worker_ready = false;
  sem_init(&self->wakeup_semaphore, 0, 0);
  sonde__worker_reset_after_fork(&self->compiler.process);
  if (self->job.code) discard_job(self);
}

// Job preparation

static sonde__deoptimize_fn on_deoptimize;

// Closes `buffer`, which may be nullptr. Returns true if closing succeeds and `succeeded` is true.
static bool close_buffer(FILE *buffer, bool succeeded) {
  return buffer && fclose(buffer) == 0 && succeeded;
}

static bool capture_job_inputs(const sonde__tier *self, sonde__job *job,
                               const sonde__inlining_plan *plan) {
  const sonde__unit *unit = job->code->unit;
  const char *name = sonde_root_name(unit->root);
  const sonde_module *module = sonde__as_root(unit->root)->language->module;
  job->root_name = strdup(name ? name : "(anonymous)");
  job->node_count = plan->size;
  job->inlined_count = plan->inlined_count;
  job->queue_length = self->queue.length;
  if (unit->rewrite_count >= MAX_REWRITES) job->bailout_reason = "tree rewrite limit exceeded";
  if (self->settings->mode == SONDE__TIER_OFF) job->bailout_reason = "disabled by --compiler=off";
  if (!module || module->size == 0) job->bailout_reason = "the language has no bitcode module";

  FILE *out = job->root_name ? open_memstream(&job->snapshot, &job->snapshot_size) : nullptr;
  bool succeeded = out && sonde__take_snapshot(job->code, plan, on_deoptimize, self->settings->log,
                                               &job->modules, out);
  if (!close_buffer(out, succeeded)) return false;
  if (!sonde__compiler_needs_trees(&self->compiler, job->root_name)) return true;
  out = open_memstream(&job->trees, &job->trees_size);
  return close_buffer(out, out && sonde__encode_trees(out, unit, plan));
}

// Creates `self->job` for `unit`. Returns false on allocation failure; `unit` must then reach the
// compilation threshold again.
static bool prepare_job(sonde__tier *self, sonde__unit *unit) {
  self->job.code = sonde__code_new(self, unit);
  if (!self->job.code) return false;
  sonde__inlining_plan plan;
  bool succeeded = sonde__plan_inlining(unit, self->settings->inlining_budget, &plan) &&
                   capture_job_inputs(self, &self->job, &plan);
  sonde_array_free(&plan.calls);
  if (!succeeded) discard_job(self);
  return succeeded;
}

static void compile_next_unit(sonde__tier *self, const sonde_thread *thread) {
  if (self->is_disabled || self->queue.length == 0) return;
  if (self->job.code && ++self->busy_report_count != 0)
    // While a job is in progress, check for a fork only once per 256 hotness reports, because
    // getpid is a system call.
    return;
  reset_tier_after_fork(self);
  if (self->job.code) return;
  bool is_eager =
      self->settings->mode == SONDE__TIER_EAGER || !sonde__compiler_has_worker(&self->compiler);
  if (!is_eager && !self->has_thread) start_compiler_thread(self);
  if (!is_eager && !self->is_worker_ready) return;

  sonde__unit *unit = sonde__queue_pop_hottest(&self->queue, thread);
  if (!unit || !prepare_job(self, unit)) return;
  if (is_eager) {
    run_job_synchronously(self);
  } else {
    sem_post(&self->wakeup_semaphore);
  }
}

// Runtime hooks

static void on_hotness_threshold(void *data, sonde_frame *frame, sonde_root *root,
                                 sonde_node *loop) {
  sonde__tier *self = data;
  int saved_errno = errno;
  lock_trees(self);
  sonde__unit *unit = sonde__get_or_create_unit(root, (sonde__loop *)loop);
  if (unit)
    sonde__queue_count_runs(&self->queue, unit, frame->thread,
                            self->shared_state->code.hotness_interval + 1);
  compile_next_unit(self, frame->thread);
  unlock_trees_and_start_sweep(self);
  errno = saved_errno;
}

// Logs the node that caused a deoptimization. A profile that changed since compilation identifies
// the node exactly. If no profile changed, logs `cause`, which is approximate because guards share
// deoptimization points.
static void log_deoptimization(const sonde__tier *self, const sonde__code *code,
                               const sonde_node *cause) {
  const sonde__saved_profile *changed = nullptr, *nearest = nullptr;
  for (const sonde__saved_profile *saved = code->profiles; saved; saved = saved->next) {
    if (sonde__load_profile(saved->node) != saved->profile) changed = saved;
    if (saved->node == cause) nearest = saved;
  }
  const sonde__saved_profile *found = changed ? changed : nearest;
  FILE *out = self->settings->messages;
  flockfile(out);
  fprintf(out, "invalidated %s: unprofiled case %s ", code->name.text,
          changed ? "in" : "at or after");
  if (found) {
    sonde_log_node(found->root, found->node, out);
  } else {
    fputs("a probe\n", out);
  }
  funlockfile(out);
}

// Counts a deoptimization toward recompilation. The code stays installed until its unit is
// recompiled, because the code remains correct and is fast for the profiled cases.
static void on_deoptimize(const sonde__code_use *use, sonde_thread *thread,
                          const sonde_node *cause) {
  if (!cause) return; // exit caused by invalidation, not by a guard
  sonde__tier *self = use->code->tier;
  int saved_errno = errno;
  lock_trees(self);
  sonde__unit *unit = use->code->unit;
  if (unit) {
    bool was_queued = unit->thread != nullptr;
    sonde__queue_count_deoptimization(&self->queue, unit, thread);
    if (self->settings->log && unit->thread && !was_queued)
      log_deoptimization(self, use->code, cause);
  }
  compile_next_unit(self, thread);
  unlock_trees_and_start_sweep(self);
  errno = saved_errno;
}

// Invalidates all code that depends on `root`. Returns whether any code was invalidated.
static bool invalidate_dependent_code(sonde__tier *self, const sonde_root *root) {
  const sonde__root *changed = sonde__as_root(root);
  sonde__unit *owner = changed->code;
  if (!owner) return false;
  bool had_dependents = owner->dependencies != nullptr,
       is_rewrite = owner->last_root_rewrite_count != changed->rewrite_count;
  owner->last_root_rewrite_count = changed->rewrite_count;
  while (owner->dependencies) {
    sonde__code *code = owner->dependencies->code;
    if (code->unit) code->unit->rewrite_count += is_rewrite;
    if (self->settings->log && !changed->is_unloaded && code->unit &&
        code->unit->installed_code == code) {
      fprintf(self->settings->messages, "invalidated %s: %s %s changed\n", code->name.text,
              is_rewrite ? "the tree of" : "the probes in",
              sonde__describe_unit(root, nullptr).text);
    }
    sonde__code_invalidate(code, &self->sweeper);
  }
  return had_dependents;
}

static void on_root_change(void *data, sonde_root *root) {
  sonde__tier *self = data;
  if (invalidate_dependent_code(self, root)) sonde__interrupt_threads(self->shared_state);
}

static void on_unload(void *data, sonde_root *root) {
  sonde__tier *self = data;
  lock_trees(self);
  invalidate_dependent_code(self, root);
  sonde__units_delete(&self->queue, root);
  unlock_trees_and_start_sweep(self);
}

static void install_code_hooks(sonde__tier *self) {
  uint32_t threshold = self->settings->threshold;
  if (threshold == 0) {
    threshold = self->settings->mode == SONDE__TIER_EAGER ? EAGER_THRESHOLD : DEFAULT_THRESHOLD;
  }
  self->queue.threshold = threshold;
  uint32_t report_interval =
      threshold < REPORTS_PER_THRESHOLD ? threshold : threshold / REPORTS_PER_THRESHOLD;
  self->shared_state->code =
      (sonde__code_hooks){self, report_interval, on_hotness_threshold, on_root_change, on_unload};
}

sonde_status sonde__tier_new(sonde__shared_state *shared_state,
                             const sonde__tier_settings *settings, sonde__tier **out,
                             sonde_error *error) {
  sonde__tier *self = *out = malloc(sizeof *self);
  if (!self)
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating the compiler");
  *self = (sonde__tier){.shared_state = shared_state,
                        .settings = settings,
                        .sweeper.shared_state = shared_state,
                        .host_pid = getpid()};
  sem_init(&self->wakeup_semaphore, 0, 0);
  sonde_status status = sonde__compiler_init(&self->compiler, settings, error);
  bool needs_hooks = sonde__compiler_has_worker(&self->compiler) ||
                     sonde__dumper_matches_root(&self->compiler.dumper, nullptr);
  if (status == SONDE_OK && needs_hooks) install_code_hooks(self);
  return status;
}

// Takes no tree lock, so that a signal handler can call it. The next job finds the worker
// cancelled, and disables the tier.
void sonde__tier_stop(sonde__tier *self) {
  if (self->host_pid == getpid()) sonde__worker_cancel(&self->compiler.process);
}

void sonde__tier_delete(sonde__tier *self) {
  if (!self) return;
  lock_trees(self);
  reset_tier_after_fork(self);
  self->is_disabled = true;
  sem_post(&self->wakeup_semaphore);
  pthread_mutex_unlock(&self->shared_state->tree_lock);
  sonde__worker_cancel(&self->compiler.process);
  if (self->has_thread) pthread_join(self->thread, nullptr);

  self->shared_state->code = (sonde__code_hooks){};
  sonde__compiler_destroy(&self->compiler);
  sonde__sweeper_destroy(&self->sweeper);
  sem_destroy(&self->wakeup_semaphore);
  free(self);
}
