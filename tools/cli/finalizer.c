#include "finalizer.h"
#include "recording_list.h"
#include "timer.h"
#include <errno.h>
#include <semaphore.h>
#include <sonde/compiler.h>
#include <sonde/helper_thread.h>
#include <stdatomic.h>
#include <stdio_ext.h>
#include <sys/param.h>
#include <unistd.h>

// The timeout for the guest to reach a safepoint poll and unwind. After the timeout expires, the
// guest is assumed to be blocked in C code.
constexpr int UNWIND_TIMEOUT_MS = 500;

// A finalizer thread that uses no CPU time until a timeout is assumed to wait for a lock that an
// interrupted thread holds. That thread then runs for RESUME_DURATION_NS to release the lock. This
// is equivalent to a later signal, unless the signal interrupted a system call, whose result the
// thread would observe.
constexpr int STALL_TIMEOUT_MS = 10;
constexpr int SYSTEM_CALL_STALL_TIMEOUT_MS = 2000;
constexpr uint64_t RESUME_DURATION_NS = 100'000;

// The interval between checkpoints is CHECKPOINT_INTERVAL_FACTOR times the duration of the last
// save, and at least MIN_CHECKPOINT_INTERVAL_NS, so saving takes at most 1% of the elapsed time.
constexpr uint64_t MIN_CHECKPOINT_INTERVAL_NS = 100'000'000;
constexpr uint64_t CHECKPOINT_INTERVAL_FACTOR = 100;

// The state of the finalizer thread. All atomic accesses are sequentially consistent.
static struct {
  sonde_engine *engine;
  _Atomic pid_t process_id; // the process in which `thread` runs, or 0 if it is stopped
  pthread_t thread;
  sem_t wakeup_semaphore;
  atomic_bool should_stop;

  atomic_uint request_count, completed_count;
  atomic_bool precedes_exec, has_failed;

  atomic_int received_signal;
  atomic_bool is_guest_stopped;
  pthread_mutex_t context_lock;
  sonde_context *context;
} finalizer;

static void sleep_one_millisecond(void) {
  nanosleep(&(struct timespec){.tv_nsec = 1'000'000}, nullptr);
}

static uint64_t compute_deadline(int timeout_ms) {
  return sonde__get_monotonic_time() + (uint64_t)timeout_ms * 1'000'000;
}

// Flushes stdout only if a tool wrote to it, because `_exit`, `exec` and fatal signals must discard
// the program's buffered output.
static void finalize_tools(void) {
  if (finalizer.precedes_exec && !finalizer.received_signal)
    sonde__recordings_set_exit_kind(finalizer.engine, SONDE__ENDS_BY_EXEC);
  size_t buffered_size = __fpending(stdout);
  sonde_error error = {};
  // The process may end without destructors, and a subreaper would then adopt the supervisor.
  sonde_engine_stop_compiler(finalizer.engine);
  finalizer.has_failed = sonde_engine_finalize(finalizer.engine, &error) != SONDE_OK;
  if (finalizer.has_failed) fprintf(stderr, "sonde: %s\n", sonde_error_message(&error));
  sonde_error_clear(&error);
  if (__fpending(stdout) != buffered_size) (void)fflush(stdout);
}

static void serve_finalization_requests(void) {
  unsigned request_count = finalizer.request_count;
  if (request_count == finalizer.completed_count) return;
  finalize_tools();
  finalizer.completed_count = request_count;
}

// Sends the signal that `event` describes after `delay_ns`.
static void schedule_signal(struct sigevent event, uint64_t delay_ns) {
  struct itimerspec expiry = {.it_value = sonde__make_timespec(delay_ns)};
  timer_t timer;
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0) timer_settime(timer, 0, &expiry, nullptr);
}

static void start_finalization_timer(int signal_number) {
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
                           .sigev_signo = signal_number,
                           .sigev_value.sival_ptr = &finalizer};
  schedule_signal(event, SONDE__FINALIZATION_TIMEOUT_MS * UINT64_C(1'000'000));
}

static void terminate_guest_program(int signal_number) {
  pthread_mutex_lock(&finalizer.context_lock);
  if (finalizer.context)
    sonde_context_stop(finalizer.context, signal_number == SIGINT ? "interrupted" : "terminated");
  pthread_mutex_unlock(&finalizer.context_lock);
  finalizer.is_guest_stopped = true;
}

// Stops the guest, finalizes the tools, and ends the process with `signal_number`. Calls
// sonde_context_stop repeatedly, because the launcher may be between two programs.
[[noreturn]] static void terminate_process(int signal_number) {
  start_finalization_timer(signal_number);
  uint64_t deadline = compute_deadline(UNWIND_TIMEOUT_MS);
  while (sonde__get_monotonic_time() < deadline &&
         finalizer.request_count == finalizer.completed_count) {
    terminate_guest_program(signal_number);
    sleep_one_millisecond();
  }
  finalize_tools();
  sonde__terminate_process_by_signal(signal_number);
}

// Waits for `wakeup_semaphore`, and saves checkpoints periodically while waiting.
static void wait_for_request(void) {
  for (uint64_t interval = MIN_CHECKPOINT_INTERVAL_NS;;) {
    struct timespec deadline = sonde__make_timespec(sonde__get_monotonic_time() + interval);
    if (sem_clockwait(&finalizer.wakeup_semaphore, CLOCK_MONOTONIC, &deadline) == 0) return;
    if (errno != ETIMEDOUT) continue;
    uint64_t start = sonde__get_monotonic_time();
    sonde__recordings_save_checkpoints(finalizer.engine);
    uint64_t duration = sonde__get_monotonic_time() - start;
    interval = MAX(MIN_CHECKPOINT_INTERVAL_NS, duration * CHECKPOINT_INTERVAL_FACTOR);
  }
}

static void *run_finalizer_thread(void *) {
  for (;;) {
    wait_for_request();
    if (finalizer.received_signal) terminate_process(finalizer.received_signal);
    serve_finalization_requests();
    if (finalizer.should_stop) return nullptr;
  }
}

static bool start_thread(void) {
  finalizer.should_stop = finalizer.is_guest_stopped = false;
  finalizer.request_count = finalizer.completed_count = 0;
  finalizer.received_signal = 0;
  sem_init(&finalizer.wakeup_semaphore, 0, 0);
  pthread_mutex_init(&finalizer.context_lock, nullptr);
  bool is_started =
      sonde_helper_thread_start(&finalizer.thread, nullptr, run_finalizer_thread, nullptr) == 0;
  finalizer.process_id = is_started ? getpid() : 0;
  return is_started;
}

static void on_fork_child(void) {
  if (finalizer.process_id) start_thread();
}

static void register_fork_handler(void) {
  pthread_atfork(nullptr, nullptr, on_fork_child);
}

bool sonde__finalizer_start(sonde_engine *engine) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_fork_handler);
  finalizer.engine = engine;
  return start_thread();
}

void sonde__finalizer_stop(void) {
  finalizer.should_stop = true;
  sem_post(&finalizer.wakeup_semaphore);
  pthread_join(finalizer.thread, nullptr);
  finalizer.process_id = 0;
}

void sonde__finalizer_set_context(sonde_context *context) {
  pthread_mutex_lock(&finalizer.context_lock);
  finalizer.context = context;
  pthread_mutex_unlock(&finalizer.context_lock);
}

bool sonde__finalizer_is_running(void) {
  return finalizer.process_id && finalizer.process_id == getpid();
}

bool sonde__finalizer_run(bool precedes_exec, int timeout_ms) {
  // The caller is the finalizer thread itself if a tool's `finalize` calls `exit`.
  if (pthread_equal(pthread_self(), finalizer.thread)) return true;
  finalizer.precedes_exec = precedes_exec;
  unsigned request = ++finalizer.request_count;
  sem_post(&finalizer.wakeup_semaphore);
  for (uint64_t deadline = compute_deadline(timeout_ms); finalizer.completed_count < request;) {
    if (sonde__get_monotonic_time() > deadline) return false;
    sleep_one_millisecond();
  }
  return !finalizer.has_failed;
}

// Waits for the finalizer thread to call sonde_context_stop, so that the guest does not continue
// past a signal that it raised. The wait times out after UNWIND_TIMEOUT_MS if the interrupted code
// holds a lock that sonde_context_stop needs.
void sonde__finalizer_request_termination(int signal_number) {
  if (!atomic_compare_exchange_strong(&finalizer.received_signal, &(int){0}, signal_number)) return;
  sem_post(&finalizer.wakeup_semaphore);
  uint64_t deadline = compute_deadline(UNWIND_TIMEOUT_MS);
  while (!finalizer.is_guest_stopped && sonde__get_monotonic_time() < deadline)
    sleep_one_millisecond();
}

static uint64_t read_finalizer_cpu_time(void) {
  clockid_t clock;
  struct timespec time = {};
  if (pthread_getcpuclockid(finalizer.thread, &clock) == 0) clock_gettime(clock, &time);
  return (uint64_t)time.tv_sec * 1'000'000'000 + (uint64_t)time.tv_nsec;
}

// Returns when the finalizer thread has used no CPU time for `timeout_ms`.
static void wait_for_stall(int timeout_ms) {
  uint64_t cpu_time = read_finalizer_cpu_time(), deadline = compute_deadline(timeout_ms);
  while (sonde__get_monotonic_time() < deadline) {
    sleep_one_millisecond();
    uint64_t previous_cpu_time = cpu_time;
    cpu_time = read_finalizer_cpu_time();
    if (cpu_time != previous_cpu_time) deadline = compute_deadline(timeout_ms);
  }
}

static bool may_be_in_system_call([[maybe_unused]] const ucontext_t *context) {
#ifdef __x86_64__
  // The two-byte `syscall` instruction saves its return address in RCX. To restart the call, the
  // kernel moves RIP back to the instruction.
  const greg_t *registers = context->uc_mcontext.gregs;
  return registers[REG_RCX] == registers[REG_RIP] || registers[REG_RCX] == registers[REG_RIP] + 2;
#else
  return true;
#endif
}

void sonde__finalizer_wait_for_termination(int signal_number, const ucontext_t *context) {
  atomic_compare_exchange_strong(&finalizer.received_signal, &(int){0}, signal_number);
  finalizer.request_count++; // no guest is unwound, so terminate_process must not wait
  sem_post(&finalizer.wakeup_semaphore);
  wait_for_stall(may_be_in_system_call(context) ? SYSTEM_CALL_STALL_TIMEOUT_MS : STALL_TIMEOUT_MS);
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal_number};
  event._sigev_un._tid = gettid();
  schedule_signal(event, RESUME_DURATION_NS);
}

int sonde__finalizer_get_signal(void) {
  return finalizer.received_signal;
}

bool sonde__finalizer_is_timeout_signal(const siginfo_t *info) {
  return info->si_code == SI_TIMER && info->si_value.sival_ptr == &finalizer;
}

void sonde__terminate_process_by_signal(int signal_number) {
  finalizer.process_id = 0; // disables the interception of SIG_DFL and _exit
  sigaction(signal_number, &(struct sigaction){.sa_handler = SIG_DFL}, nullptr);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal_number);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  (void)raise(signal_number);
  _exit(128 + signal_number); // the kernel discards the signal in the init process of a container
}
