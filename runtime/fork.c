#include "runtime/fork.h"
#include "runtime/engine.h"
#include "runtime/last_thread.h"
#include <utlist.h>

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static sonde_engine *engines;

static void on_fork_prepare(void) {
  pthread_mutex_lock(&list_lock);
  for (sonde_engine *engine = engines; engine; engine = engine->next) {
    pthread_mutex_lock(&engine->safepoints.lock);
    pthread_mutex_lock(&engine->shared_state.tree_lock);
    pthread_mutex_lock(&engine->shared_state.thread_lock);
  }
}

static void on_fork_parent(void) {
  for (sonde_engine *engine = engines; engine; engine = engine->next) {
    pthread_mutex_unlock(&engine->shared_state.thread_lock);
    pthread_mutex_unlock(&engine->shared_state.tree_lock);
    pthread_mutex_unlock(&engine->safepoints.lock);
  }
  pthread_mutex_unlock(&list_lock);
}

// `lifecycle_mutex` precedes the tools' locks in the lock order, so on_fork_prepare cannot acquire
// it. The list of contexts is consistent without it, because its writers also hold `thread_lock`.
static void on_fork_child(void) {
  sonde__reset_helper_threads_after_fork();
  for (sonde_engine *engine = engines; engine; engine = engine->next)
    engine->lifecycle_mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  on_fork_parent();
}

static void register_fork_handlers(void) {
  pthread_atfork(on_fork_prepare, on_fork_parent, on_fork_child);
}

void sonde__fork_register_engine(sonde_engine *engine) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_fork_handlers);
  pthread_mutex_lock(&list_lock);
  DL_APPEND(engines, engine);
  pthread_mutex_unlock(&list_lock);
}

void sonde__fork_unregister_engine(sonde_engine *engine) {
  pthread_mutex_lock(&list_lock);
  DL_DELETE(engines, engine);
  pthread_mutex_unlock(&list_lock);
}

void sonde__try_visit_engines(void (*visit)(sonde_engine *engine)) {
  if (pthread_mutex_trylock(&list_lock) != 0) return;
  for (sonde_engine *engine = engines; engine; engine = engine->next) visit(engine);
  pthread_mutex_unlock(&list_lock);
}
