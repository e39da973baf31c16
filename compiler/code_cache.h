// The lifecycle of machine code, from snapshot to reclamation.
//
//     pending  -->  installed  -->  retired  -->  freed
//        |                             ^
//        +-----------------------------+
//
// Code is retired when a tree that it depends on changes or is unloaded, or when a recompilation
// replaces it. A sweep frees it after every thread has polled and no frame references it.
//
// The caller holds the tree lock, except where noted.
#ifndef SONDE_COMPILER_CODE_CACHE_H
#define SONDE_COMPILER_CODE_CACHE_H

#include "ast/thread.h"
#include "compiler/dump/ast_graph.h"
#include "compiler/unwind_info.h"
#include "runtime/activation.h"

// Records that `code` was compiled from the tree of `owner->root`.
typedef struct sonde__code_dependency {
  struct sonde__code *code;
  sonde__unit *owner;
  struct sonde__code_dependency *prev, *next; // links in `owner->dependencies`
  struct sonde__code_dependency *next_of_code;
} sonde__code_dependency;

// A callback that runs when the code is freed; see sonde_snapshot_add_release_callback.
typedef struct sonde__release_callback {
  struct sonde__release_callback *next;
  void (*release)(void *data);
  void *data;
} sonde__release_callback;

// A node's profile at compile time. A difference from the current profile identifies the cause of a
// deoptimization.
typedef struct sonde__saved_profile {
  struct sonde__saved_profile *next;
  const sonde_root *root;
  const sonde_node *node;
  uint32_t profile;
} sonde__saved_profile;

typedef struct sonde__code {
  sonde__code_use use; // referenced by the frames that execute this code
  sonde__loop_code loop_code;
  bool is_invalid; // atomic; the machine code loads it after each call and poll

  struct sonde__tier *tier;
  sonde__description name; // the unit's description, for diagnostics
  sonde__unit *unit;       // nullptr after retirement
  sonde__code_dependency *dependencies;
  sonde__release_callback *release_callbacks;
  sonde__saved_profile *profiles; // populated only with --compiler.log

  void *mapping;
  size_t mapping_size;
  void *entry;
  sonde__unwind_info *unwind_info;

  struct sonde__code *next; // link in the list of retired code
  bool is_in_use;           // mark bit; guarded by the thread lock during a sweep
} sonde__code;

// Frees retired code that no frame references.
typedef struct sonde__sweeper {
  sonde__action action;
  sonde__shared_state *shared_state;
  sonde__code *retired;
  sonde__code *candidates;   // the code that the sweep in progress may free
  bool has_new_retired_code; // code was retired after the last sweep began
} sonde__sweeper;

// Creates a code object and stores it in `unit->pending_code`. Returns nullptr on allocation
// failure.
sonde__code *sonde__code_new(struct sonde__tier *tier, sonde__unit *unit);

// The three functions below add to `profiles`, `dependencies` and `release_callbacks`
// respectively. Each returns false on allocation failure.
[[nodiscard]] bool sonde__code_save_profile(sonde__code *self, const sonde_root *root,
                                            const sonde_node *node);
[[nodiscard]] bool sonde__code_add_dependency(sonde__code *self, sonde_root *root);
[[nodiscard]] bool sonde__code_add_release_callback(sonde__code *self, void (*release)(void *data),
                                                    void *data);

// Copies `size` bytes of machine code into executable pages. Returns false and sets errno if the
// pages cannot be mapped. Call with no lock held.
[[nodiscard]] bool sonde__code_map(sonde__code *self, const void *bytes, size_t size,
                                   const sonde__code_layout *layout);

// Makes mapped code the entry point of its unit, and retires any previously installed code.
void sonde__code_install(sonde__code *self, sonde__sweeper *sweeper);

// Sets `is_invalid`, and detaches the code from its unit. Running activations deoptimize after
// their threads poll. Installed code is retired; for pending code, the compiling thread must call
// sonde__sweeper_add.
void sonde__code_invalidate(sonde__code *self, sonde__sweeper *sweeper);

void sonde__sweeper_add(sonde__sweeper *self, sonde__code *code);

// Returns whether a sweep is required. If so, the caller must release all locks and call
// sonde__sweeper_start.
bool sonde__sweeper_prepare(sonde__sweeper *self);
void sonde__sweeper_start(sonde__sweeper *self);

// Frees all retired code. Call with no lock held, after all threads have been removed from the
// shared state.
void sonde__sweeper_destroy(sonde__sweeper *self);

#endif
