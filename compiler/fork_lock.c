#include "compiler/fork_lock.h"
#include <pthread.h>

static pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;

static void on_fork_prepare(void) {
  pthread_rwlock_wrlock(&fork_lock);
}

// Reinitialize `fork_lock`: the child cannot unlock it, because the owner's thread ID has changed.
static void on_fork_child(void) {
  pthread_rwlock_init(&fork_lock, nullptr);
}

static void register_fork_handlers(void) {
  pthread_atfork(on_fork_prepare, sonde__unblock_fork, on_fork_child);
}

void sonde__block_fork(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_fork_handlers);
  pthread_rwlock_rdlock(&fork_lock);
}

void sonde__unblock_fork(void) {
  pthread_rwlock_unlock(&fork_lock);
}
