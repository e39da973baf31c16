#include "recording_list.h"
#include "checkpoint.h"
#include "recording_parts.h"
#include <string.h>
#include <utlist.h>

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static sonde__recording *recordings;

// Collects the engine's counts in the parent, so that the child can discard them without acquiring
// an engine lock. A thread that does not exist in the child may hold such a lock.
static void on_fork_prepare(void) {
  pthread_mutex_lock(&list_lock);
  for (sonde__recording *recording = recordings; recording; recording = recording->next) {
    pthread_mutex_lock(&recording->control_lock);
    sonde__recording_collect(recording);
    pthread_mutex_lock(&recording->lock);
    if (!recording->has_path_per_process) sonde__membership_begin_fork(&recording->run.membership);
  }
}

static void on_fork_parent(void) {
  for (sonde__recording *recording = recordings; recording; recording = recording->next) {
    if (!recording->has_path_per_process) sonde__membership_end_fork(&recording->run.membership);
    pthread_mutex_unlock(&recording->lock);
    pthread_mutex_unlock(&recording->control_lock);
  }
  pthread_mutex_unlock(&list_lock);
}

static void on_fork_child(void) {
  for (sonde__recording *recording = recordings; recording; recording = recording->next) {
    recording->is_in_forked_child = true;
    recording->checkpoint_digest = 0;
    sonde__parts_reset_name(recording);
    recording->methods->zero(recording);
  }
  on_fork_parent();
}

static void register_fork_handlers(void) {
  pthread_atfork(on_fork_prepare, on_fork_parent, on_fork_child);
}

static bool has_same_output(const sonde__recording *a, const sonde__recording *b) {
  return a->engine == b->engine && a->output_path && b->output_path &&
         strcmp(a->output_path, b->output_path) == 0;
}

sonde_status sonde__recordings_add(sonde__recording *recording, sonde_error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_fork_handlers);
  pthread_mutex_lock(&list_lock);
  const sonde__recording *other = recordings;
  while (other && !has_same_output(other, recording)) other = other->next;
  sonde_status status = SONDE_OK;
  if (other) {
    status =
        sonde_error_set(error, SONDE_BAD_ARGUMENT, "--%s and --%s have the same output path: %s",
                        other->methods->id, recording->methods->id, recording->output_name);
  } else {
    DL_APPEND(recordings, recording);
  }
  pthread_mutex_unlock(&list_lock);
  return status;
}

void sonde__recordings_remove(sonde__recording *recording) {
  pthread_mutex_lock(&list_lock);
  if (recording->prev) DL_DELETE(recordings, recording);
  recording->prev = nullptr;
  pthread_mutex_unlock(&list_lock);
}

void sonde__recordings_set_exit_kind(const sonde_engine *engine,
                                     sonde__recording_exit_kind exit_kind) {
  pthread_mutex_lock(&list_lock);
  for (sonde__recording *recording = recordings; recording; recording = recording->next) {
    if (recording->engine == engine) recording->exit_kind = exit_kind;
  }
  pthread_mutex_unlock(&list_lock);
}

void sonde__recordings_save_checkpoints(const sonde_engine *engine) {
  pthread_mutex_lock(&list_lock);
  for (sonde__recording *recording = recordings; recording; recording = recording->next) {
    if (recording->engine != engine) continue;
    pthread_mutex_lock(&recording->control_lock);
    sonde__checkpoint_save(recording);
    pthread_mutex_unlock(&recording->control_lock);
  }
  pthread_mutex_unlock(&list_lock);
}

void sonde__recordings_retain_reports(const sonde_engine *engine, uid_t owner) {
  pthread_mutex_lock(&list_lock);
  for (sonde__recording *recording = recordings; recording; recording = recording->next) {
    if (recording->engine != engine) continue;
    pthread_mutex_lock(&recording->control_lock);
    pthread_mutex_lock(&recording->lock);
    sonde__retained_report_open(recording, owner);
    pthread_mutex_unlock(&recording->lock);
    pthread_mutex_unlock(&recording->control_lock);
  }
  pthread_mutex_unlock(&list_lock);
}

sonde__recording *sonde__recordings_find(const sonde_engine *engine, const char *id) {
  pthread_mutex_lock(&list_lock);
  sonde__recording *recording = recordings;
  while (recording && (recording->engine != engine || strcmp(recording->methods->id, id) != 0))
    recording = recording->next;
  pthread_mutex_unlock(&list_lock);
  return recording;
}

bool sonde__recordings_contain(const sonde_engine *engine, const char *id) {
  return sonde__recordings_find(engine, id) != nullptr;
}
