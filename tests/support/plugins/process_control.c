// A Lua C module that terminates, forks and signals the process.
#include <fcntl.h>
#include <lauxlib.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int check_int_argument(lua_State *L, int index) {
  return (int)luaL_checkinteger(L, index);
}

static int fork_process(lua_State *L) {
  (void)fflush(nullptr);
  lua_pushinteger(L, fork());
  return 1;
}

// Waits for the child whose process ID is argument 1, and returns its wait status.
static int wait_for_child(lua_State *L) {
  int status = -1;
  waitpid(check_int_argument(L, 1), &status, 0);
  lua_pushinteger(L, status);
  return 1;
}

// send_signal(number [, process_id]) sends the signal `number` to `process_id`, which defaults to
// the current process.
static int send_signal(lua_State *L) {
  kill((pid_t)luaL_optinteger(L, 2, getpid()), check_int_argument(L, 1));
  return 0;
}

// Sends the signal in argument 1, if any, and then blocks forever. Retries `pause` after EINTR, as
// socket libraries retry their system calls.
static int block_thread_indefinitely(lua_State *L) {
  if (lua_gettop(L) > 0) send_signal(L);
  while (pause() == -1) continue;
  return 0;
}

static int call_exit(lua_State *L) {
  exit(check_int_argument(L, 1));
}

static int call_quick_exit(lua_State *L) {
  quick_exit(check_int_argument(L, 1));
}

static int call_raw_exit(lua_State *L) {
  _exit(check_int_argument(L, 1));
}

static int call_abort(lua_State *) {
  abort();
}

static int call_daemon(lua_State *L) {
  lua_pushinteger(L, daemon(1, 1));
  return 1;
}

// execute_program(file [, first_argument [, second_argument]]) replaces the process image with
// `file`.
static int execute_program(lua_State *L) {
  const char *file = luaL_checkstring(L, 1);
  execlp(file, file, lua_tostring(L, 2), lua_tostring(L, 3), nullptr);
  return luaL_fileresult(L, false, nullptr);
}

static int close_descriptors(lua_State *) {
  closefrom(STDERR_FILENO + 1);
  return 0;
}

static void print_signal(int) {
  (void)!write(STDOUT_FILENO, "handled\n", 8);
}

// Sets the disposition of the signal in argument 1 to print_signal if argument 2 is true, and to
// SIG_DFL otherwise. Returns true if the old disposition was SIG_DFL.
static int set_handler(lua_State *L) {
  lua_pushboolean(
      L, signal(check_int_argument(L, 1), lua_toboolean(L, 2) ? print_signal : SIG_DFL) == SIG_DFL);
  return 1;
}

// Blocks the signal in argument 1, sends it to the process, and returns the signal number that
// sigwait receives.
static int receive_blocked_signal(lua_State *L) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, check_int_argument(L, 1));
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  send_signal(L);
  int number = 0;
  sigwait(&signals, &number);
  lua_pushinteger(L, number);
  return 1;
}

static void ignore_signal(int) {}

static void write_line_on_fifth_signal(int) {
  static int signal_count;
  if (++signal_count != 5) return;
  int fd = open("pipe", O_WRONLY | O_CLOEXEC);
  (void)!write(fd, "line\n", 5);
  close(fd);
}

// Starts a SIGALRM timer with a 10 ms interval. If argument 1 is true, the handler has SA_RESTART
// and writes a line to the FIFO "pipe" on the fifth signal.
static int start_alarms(lua_State *L) {
  struct sigaction action = {.sa_handler = ignore_signal};
  if (lua_toboolean(L, 1))
    action = (struct sigaction){.sa_handler = write_line_on_fifth_signal, .sa_flags = SA_RESTART};
  sigaction(SIGALRM, &action, nullptr);
  ualarm(10'000, 10'000);
  return 0;
}

static int stop_alarms(lua_State *) {
  ualarm(0, 0);
  return 0;
}

#define ENTRY(name) {#name, name}

int luaopen_process_control(lua_State *L);
int luaopen_process_control(lua_State *L) {
  static const luaL_Reg functions[] = {ENTRY(fork_process),
                                       ENTRY(wait_for_child),
                                       ENTRY(send_signal),
                                       ENTRY(block_thread_indefinitely),
                                       ENTRY(call_exit),
                                       ENTRY(call_quick_exit),
                                       ENTRY(call_raw_exit),
                                       ENTRY(call_abort),
                                       ENTRY(call_daemon),
                                       ENTRY(execute_program),
                                       ENTRY(close_descriptors),
                                       ENTRY(set_handler),
                                       ENTRY(receive_blocked_signal),
                                       ENTRY(start_alarms),
                                       ENTRY(stop_alarms),
                                       {}};
  luaL_newlib(L, functions);
  return 1;
}
