// Helper threads and private descriptor tables. A thread inherits the descriptor table of its
// creator. Each private table therefore has an owner thread, which unshares its table from the
// process and then creates threads on request.
#include "runtime/last_thread.h"
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sonde/helper_thread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct thread_request {
  pthread_t *thread; // nullptr makes the owner thread exit
  void *(*body)(void *data);
  void *data;
} thread_request;

struct sonde_descriptor_table {
  pid_t process_id;
  pthread_t owner_thread;
  int *initial_descriptors; // borrowed during sonde_descriptor_table_new
  size_t initial_count;

  pthread_mutex_t request_lock; // held from a request to its response
  sem_t request_semaphore, response_semaphore;
  thread_request request;
  int error_number; // the result of the last request: 0 or an errno value
};

static void wait_for_semaphore(sem_t *semaphore) {
  while (sem_wait(semaphore) != 0) continue; // retry after EINTR
}

// Lives on the creator's stack, because a call of `free` would give each thread a malloc arena.
typedef struct thread_start {
  thread_request request;
  sem_t copied_semaphore; // posted when the new thread has copied `request`
} thread_start;

static void *run_helper_thread(void *data) {
  thread_start *start = data;
  thread_request request = start->request;
  sem_post(&start->copied_semaphore);
  sonde__register_helper_thread();
  void *result = request.body(request.data);
  sonde__unregister_helper_thread();
  return result;
}

static int create_thread_with_signals_blocked(pthread_t *thread, void *(*body)(void *data),
                                              void *data) {
  thread_start start = {.request = {thread, body, data}};
  sem_init(&start.copied_semaphore, 0, 0);
  sigset_t all_signals, saved_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &saved_mask);
  int error_number = pthread_create(thread, nullptr, run_helper_thread, &start);
  if (!error_number) wait_for_semaphore(&start.copied_semaphore);
  pthread_sigmask(SIG_SETMASK, &saved_mask, nullptr);
  sem_destroy(&start.copied_semaphore);
  return error_number;
}

// The owner thread

[[gnu::weak]] void __tsan_init(void); // NOLINT(*-reserved-identifier,cert-dcl*,*-naming)

// Returns the lowest descriptor number that a new table may use. The standard descriptors are
// reserved so that a write to standard error cannot modify a private file. ThreadSanitizer
// identifies a descriptor by number alone, so in ThreadSanitizer builds each table gets a separate
// range.
static int choose_first_descriptor(void) {
  enum { TSAN_FIRST_DESCRIPTOR = 256, TSAN_RANGE_SIZE = 16, TSAN_RANGE_COUNT = 40 };
  static atomic_uint table_count;
  if (!__tsan_init) return STDERR_FILENO + 1;
  return TSAN_FIRST_DESCRIPTOR + TSAN_RANGE_SIZE * (int)(table_count++ % TSAN_RANGE_COUNT);
}

// Replaces the calling thread's descriptor table with a private copy of the descriptors below
// `limit`. Returns false and sets errno on failure.
static bool unshare_descriptors(int limit) {
  if (close_range((unsigned)limit, ~0U, CLOSE_RANGE_UNSHARE) == 0) return true;
  if (unshare(CLONE_FILES) != 0) return false; // fallback for Linux before 5.9
  for (long fd = limit, end = sysconf(_SC_OPEN_MAX); fd < end; fd++) syscall(SYS_close, fd);
  return true;
}

// Gives the calling thread a private table, and replaces each of the `count` `descriptors` with its
// duplicate in that table. Uses `syscall` because a sanitizer would attribute the libc calls to the
// program's descriptors. Returns 0 or an errno value.
static int initialize_table(int *descriptors, size_t count) {
  int limit = 0, first = choose_first_descriptor();
  for (size_t i = 0; i < count; i++) limit = descriptors[i] < limit ? limit : descriptors[i] + 1;
  if (!unshare_descriptors(limit)) return errno;
  if (first < limit) first = limit;
  for (size_t i = 0; i < count; i++) {
    descriptors[i] = (int)syscall(SYS_fcntl, descriptors[i], F_DUPFD_CLOEXEC, first);
    if (descriptors[i] < 0) return errno;
  }
  // Reserve the descriptors below `first` with O_PATH descriptors, on which all I/O fails with
  // EBADF.
  for (int fd = 0; fd < first; fd++) {
    if (fd < limit) syscall(SYS_close, fd);
    if (syscall(SYS_openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC) < 0) return errno;
  }
  return 0;
}

static void *run_owner_thread(void *data) {
  sonde_descriptor_table *self = data;
  self->error_number = initialize_table(self->initial_descriptors, self->initial_count);
  for (;;) {
    sem_post(&self->response_semaphore);
    wait_for_semaphore(&self->request_semaphore);
    if (!self->request.thread) return nullptr;
    self->error_number = create_thread_with_signals_blocked(self->request.thread,
                                                            self->request.body, self->request.data);
  }
}

// Public functions

int sonde_helper_thread_start(pthread_t *thread, sonde_descriptor_table *table,
                              void *(*body)(void *data), void *data) {
  if (!table) return create_thread_with_signals_blocked(thread, body, data);
  if (table->process_id != getpid()) return ESRCH;
  pthread_mutex_lock(&table->request_lock);
  table->request = (thread_request){thread, body, data};
  sem_post(&table->request_semaphore);
  wait_for_semaphore(&table->response_semaphore);
  int error_number = table->error_number;
  pthread_mutex_unlock(&table->request_lock);
  return error_number;
}

sonde_descriptor_table *sonde_descriptor_table_new(int *descriptors, size_t count) {
  sonde_descriptor_table *self = malloc(sizeof *self);
  if (!self) return nullptr;
  *self =
      (sonde_descriptor_table){.initial_count = count, .request_lock = PTHREAD_MUTEX_INITIALIZER};
  self->initial_descriptors = descriptors;
  sem_init(&self->request_semaphore, 0, 0);
  sem_init(&self->response_semaphore, 0, 0);
  int error_number =
      create_thread_with_signals_blocked(&self->owner_thread, run_owner_thread, self);
  if (!error_number) {
    self->process_id = getpid();
    wait_for_semaphore(&self->response_semaphore);
    error_number = self->error_number;
  }
  if (!error_number) return self;
  sonde_descriptor_table_delete(self);
  errno = error_number;
  return nullptr;
}

void sonde_descriptor_table_delete(sonde_descriptor_table *self) {
  if (self && self->process_id == getpid()) {
    self->request = (thread_request){};
    sem_post(&self->request_semaphore);
    pthread_join(self->owner_thread, nullptr);
  }
  free(self);
}

typedef struct function_call {
  int (*function)(void *data);
  void *data;
  int result;
} function_call;

static void *run_function_call(void *data) {
  function_call *call = data;
  call->result = call->function(call->data);
  return nullptr;
}

int sonde_descriptor_table_call(sonde_descriptor_table *self, int (*function)(void *data),
                                void *data) {
  sonde_descriptor_table *table = self ? self : sonde_descriptor_table_new(nullptr, 0);
  if (!table) return errno;
  pthread_t thread;
  function_call call = {function, data, 0};
  int error_number = sonde_helper_thread_start(&thread, table, run_function_call, &call);
  if (!error_number) pthread_join(thread, nullptr);
  if (!self) sonde_descriptor_table_delete(table);
  return error_number ? error_number : call.result;
}
