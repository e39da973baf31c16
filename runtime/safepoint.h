// The implementation of safepoint actions.
//
// Unlike a sonde__action, a safepoint action runs client code: with no lock held, with a frame, and
// only on threads that are in a context. Each target receives an entry in its own action queue. One
// lock guards all queues, so every thread receives its actions in the same order.
#ifndef SONDE_RUNTIME_SAFEPOINT_H
#define SONDE_RUNTIME_SAFEPOINT_H

#include <pthread.h>
#include <sonde/safepoint.h>

typedef struct sonde__context_thread sonde__context_thread;

// The safepoint state of an engine.
typedef struct sonde__safepoints {
  pthread_mutex_t lock;
  pthread_cond_t changed;         // broadcast when the state of any action changes
  sonde__context_thread *threads; // the thread states of all contexts
} sonde__safepoints;

// The safepoint actions that are queued for one thread state. `safepoints.lock` guards `prev`,
// `next` and `entries`.
typedef struct sonde__action_queue {
  sonde__context_thread *prev, *next;
  struct sonde__queued_action *entries;
  const sonde_action *running; // the action whose `run` the thread is executing
  bool defers_side_effects;
} sonde__action_queue;

void sonde__safepoints_init(sonde__safepoints *self);
void sonde__safepoints_destroy(sonde__safepoints *self);

// Only the thread that is using `context_thread` may call the remaining functions.

void sonde__safepoints_add_thread(sonde__context_thread *context_thread);
void sonde__safepoints_remove_thread(sonde__context_thread *context_thread);
void sonde__safepoints_run(sonde__context_thread *context_thread, sonde_frame *frame);

// Finishes the queued actions of a thread state that has gone offline, without running them.
void sonde__safepoints_skip_actions(sonde__context_thread *context_thread);

// Returns true if the thread is running an action without `has_side_effects`.
bool sonde__is_in_read_only_action(const sonde__context_thread *context_thread);

#endif
