// The state that all trees and threads of an engine share, and the hooks through which the AST
// layer notifies the instrumentation layer, the runtime and the compiler.
//
// Lock order: `tree_lock`, then `thread_lock`.
#ifndef SONDE_AST_SHARED_STATE_H
#define SONDE_AST_SHARED_STATE_H

#include <pthread.h>
#include <sonde/root.h>

typedef struct sonde__action sonde__action;
typedef struct sonde__thread sonde__thread;

// Hooks for instrumentation. They are never called for a hidden root, and no lock is held unless a
// hook's comment specifies one.
typedef struct sonde__root_hooks {
  void *data;
  sonde_status (*on_publish)(void *data, sonde_root *root);
  // Called before the root's first activation. Several threads may call it concurrently, and the
  // tree must be instrumented when each call returns.
  void (*on_first_run)(void *data, sonde_root *root);
  // Called before the tree is freed, if `on_publish` succeeded.
  void (*on_unload)(void *data, sonde_root *root);

  // Hooks for a change to a published root. All three are called with the tree lock held, and
  // `end_change` releases it.
  void (*on_begin_change)(void *data, sonde_root *root);
  sonde_status (*replace)(void *data, sonde_root *root, sonde_child *child, sonde_node *node);
  void (*end_change)(void *data, sonde_root *root);
} sonde__root_hooks;

// Hooks for the compiler. The callbacks are nullptr if the compiler is disabled.
typedef struct sonde__code_hooks {
  void *data;
  uint32_t hotness_interval; // calls or loop iterations between two calls of `on_hot`
  // Called when the hotness counter of `root`, or of `loop` inside it, reaches 0. No lock is held.
  void (*on_hot)(void *data, sonde_frame *frame, sonde_root *root, sonde_node *loop);
  // Called after the root's `version` is incremented. The tree lock is held.
  void (*on_change)(void *data, sonde_root *root);
  // Called after the root is marked as unloaded, before its tree is freed. No lock is held.
  void (*on_unload)(void *data, sonde_root *root);
} sonde__code_hooks;

typedef struct sonde__shared_state {
  // Guards every published tree: child slots, kinds, constant fields, arenas and versions.
  pthread_mutex_t tree_lock;
  sonde__root_hooks roots;
  sonde__code_hooks code;
  sonde__entry_fn *first_entry; // the initial `entry` of a published root
  // Checks the step budget of a thread that has exceeded its `step_threshold`. Returns false if the
  // budget is exceeded, which terminates the thread. `node` is the current node, or nullptr to use
  // `frame->site`.
  bool (*check_steps)(sonde_frame *frame, const sonde_node *node);
  // Appends the guest's stack trace to the thread's `termination_reason`. `node` is the current
  // node, or nullptr to use `frame->site`.
  void (*append_termination_trace)(sonde_frame *frame, const sonde_node *node);
  bool tracks_nodes;           // each root keeps a list of all its nodes, for --instrument.verify
  _Atomic uint64_t root_count; // the number of roots ever created

  pthread_mutex_t thread_lock; // guards the fields below
  sonde__thread *threads;
  sonde__action *actions; // unfinished actions, oldest first
  uint64_t action_serial;
  uint32_t watch_mask; // the SONDE__WATCH_* bits; writes also require `tree_lock`
} sonde__shared_state;

void sonde__shared_state_init(sonde__shared_state *self);
// Destroys the mutexes of `self`. All threads must be unregistered and all roots unloaded.
void sonde__shared_state_destroy(sonde__shared_state *self);

#endif
