// After the main thread has called pthread_exit, the C library calls `exit` when the last thread
// ends. Helper threads would prevent that, so one of them polls the kernel's count of threads.
#include "runtime/last_thread.h"
#include <sonde/helper_thread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr long POLL_INTERVAL_NS = 50'000'000;

// The number of helper threads is the difference of the two counts. All atomic accesses are
// sequentially consistent.
static atomic_uint started_count, ended_count;
static atomic_bool has_main_thread_ended, has_monitor;

// Reads `ended_count` last, so that a concurrent change can only underestimate the helper threads.
static bool are_only_helper_threads_alive(void) {
  unsigned helper_count = started_count;
  struct stat status;
  if (stat("/proc/self/task", &status) != 0) return false;
  helper_count -= ended_count;
  return status.st_nlink == (nlink_t)helper_count + 3; // ".", ".." and the zombie main thread
}

static void *exit_after_last_thread(void *) {
  while (!are_only_helper_threads_alive())
    nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, nullptr);
  exit(EXIT_SUCCESS);
}

// The caller must have the process's descriptor table, because `exit` flushes the streams.
static void start_monitor_once(void) {
  if (atomic_exchange(&has_monitor, true)) return;
  pthread_t thread;
  if (sonde_helper_thread_start(&thread, nullptr, exit_after_last_thread, nullptr) == 0)
    pthread_detach(thread);
}

void sonde__register_helper_thread(void) {
  started_count++;
  if (has_main_thread_ended) start_monitor_once();
}

void sonde__unregister_helper_thread(void) {
  ended_count++;
}

void sonde__reset_helper_threads_after_fork(void) {
  started_count = ended_count = 0;
  has_main_thread_ended = has_monitor = false;
}

// The first check precedes the store, so that a thread in a private descriptor table, which is
// never the first helper thread, finds that the monitor exists.
static void on_main_thread_end(void *) {
  if (started_count > 0) start_monitor_once();
  has_main_thread_ended = true;
  if (started_count > 0) start_monitor_once();
}

void sonde_helper_threads_watch_main_thread(void) {
  pthread_key_t key;
  if (gettid() == getpid() && pthread_key_create(&key, on_main_thread_end) == 0)
    pthread_setspecific(key, &has_main_thread_ended);
}
