// The commands of a Lua host that tests control through its arguments.
#include "commands.h"
#include <dirent.h>
#include <lauxlib.h>
#include <lualib.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int THREAD_COUNT = 4;
constexpr int MAX_CHUNK_SIZE = 4096;

static lua_State *current_state;

static void require_success(bool succeeded, const char *operation) {
  if (succeeded) return;
  perror(operation);
  _exit(99);
}

static int parse_number(const char *text) {
  return (int)strtol(text, nullptr, 10);
}

// States

static lua_State *create_state(void) {
  lua_State *L = luaL_newstate();
  require_success(L, "luaL_newstate");
  luaL_openlibs(L);
  return L;
}

static void call_loaded_chunk(lua_State *L, int load_status) {
  if (load_status != LUA_OK || lua_pcall(L, 0, 0, 0) != LUA_OK)
    printf("error: %s\n", lua_tostring(L, -1));
  lua_settop(L, 0);
}

static void open_state(const char *) {
  current_state = create_state();
}

static void close_state(const char *) {
  lua_close(current_state);
}

static void run_file(const char *path) {
  call_loaded_chunk(current_state, luaL_loadfile(current_state, path));
}

// Loads the file that `chunk_name` names, with or without a prefix, from memory.
static void run_buffer(const char *chunk_name) {
  char text[MAX_CHUNK_SIZE];
  FILE *file = fopen(chunk_name + strspn(chunk_name, "@="), "r");
  require_success(file, chunk_name);
  size_t length = fread(text, 1, sizeof text, file);
  require_success(fclose(file) == 0, chunk_name);
  call_loaded_chunk(current_state, luaL_loadbuffer(current_state, text, length, chunk_name));
}

static void run_statement(const char *text) {
  call_loaded_chunk(current_state, luaL_loadstring(current_state, text));
}

static int write_dump(lua_State *, const void *bytes, size_t size, void *out) {
  return fwrite(bytes, 1, size, out) != size;
}

// Compiles `path` in a temporary state, and runs its dump.
static void run_dump(const char *path) {
  char *bytes;
  size_t size;
  FILE *out = open_memstream(&bytes, &size);
  require_success(out, "open_memstream");
  lua_State *L = create_state();
  require_success(luaL_loadfile(L, path) == LUA_OK && lua_dump(L, write_dump, out, 0) == 0, path);
  lua_close(L);
  require_success(fclose(out) == 0, "fclose");
  call_loaded_chunk(current_state, luaL_loadbuffer(current_state, bytes, size, "dump"));
  free(bytes);
}

// Runs main.lua in `count` short-lived states.
static void run_in_new_states(const char *count) {
  for (int i = parse_number(count); i > 0; i--) {
    lua_State *L = create_state();
    call_loaded_chunk(L, luaL_loadfile(L, "main.lua"));
    lua_close(L);
  }
}

static void run_main_file_at_exit(void) {
  run_file("main.lua");
}

static void register_exit_handler(const char *) {
  require_success(atexit(run_main_file_at_exit) == 0, "atexit");
}

// Threads

static void *run_states_thread(void *count) {
  run_in_new_states(count);
  return nullptr;
}

static void run_in_threads(const char *state_count) {
  pthread_t threads[THREAD_COUNT];
  for (int i = 0; i < THREAD_COUNT; i++) {
    require_success(pthread_create(&threads[i], nullptr, run_states_thread, (void *)state_count) ==
                        0,
                    "pthread_create");
  }
  for (int i = 0; i < THREAD_COUNT; i++) pthread_join(threads[i], nullptr);
}

[[noreturn]] static void *run_states_indefinitely(void *started) {
  run_in_new_states("1");
  sem_post(started);
  for (;;) run_in_new_states("1");
}

// Starts a thread that keeps running main.lua in new states, and waits for its first run.
static void start_background_thread(const char *) {
  static sem_t started;
  pthread_t thread;
  sem_init(&started, 0, 0);
  require_success(pthread_create(&thread, nullptr, run_states_indefinitely, &started) == 0,
                  "pthread_create");
  pthread_detach(thread);
  sem_wait(&started);
}

static void exit_main_thread(const char *) {
  pthread_exit(nullptr);
}

// Processes

// Forks `count` children in turn, each of which runs main.lua and executes another program.
static void run_in_children(const char *count) {
  for (int i = parse_number(count); i > 0; i--) {
    pid_t child = fork();
    if (child == 0) {
      run_in_new_states("1");
      require_success(execlp("true", "true", nullptr) == 0, "execlp");
    }
    int status;
    require_success(waitpid(child, &status, 0) == child && status == 0, "waitpid");
  }
}

static void daemonize(const char *) {
  require_success(daemon(0, 1) == 0, "daemon");
}

static void change_directory(const char *path) {
  require_success(chdir(path) == 0, path);
}

// Makes the working directory inaccessible. An unprivileged process cannot change its user, so it
// attempts a `chroot` and then removes its own permissions.
static void drop_privileges(const char *) {
  if (geteuid() == 0) {
    require_success(setuid(65534) == 0, "setuid");
  } else if (chroot("missing") != 0) {
    require_success(chmod(".", 0) == 0, "chmod");
  }
}

static void call_exit(const char *status) {
  exit(parse_number(status));
}

static void call_raw_exit(const char *status) {
  _exit(parse_number(status));
}

static void execute_echo(const char *argument) {
  require_success(execlp("echo", "echo", argument, nullptr) == 0, "execlp");
}

// A directory passes the permission check, but cannot be executed.
static void execute_directory(const char *) {
  require_success(execl("/", "/", nullptr) != 0, "execl");
}

static void call_abort(const char *) {
  abort();
}

// Signals

static void raise_signal(const char *number) {
  require_success(raise(parse_number(number)) == 0, "raise");
}

static void print_signal(int) {
  (void)!write(STDOUT_FILENO, "handled\n", strlen("handled\n"));
}

static void print_and_raise_signal(int number) {
  print_signal(number);
  (void)raise(number);
}

static void install_handler(const char *number) {
  sighandler_t previous = signal(parse_number(number), print_signal);
  printf("replaced %s\n", previous == SIG_DFL ? "SIG_DFL" : "a handler");
}

static void install_one_shot_handler(const char *number) {
  struct sigaction action = {.sa_handler = print_and_raise_signal, .sa_flags = (int)SA_RESETHAND};
  require_success(sigaction(parse_number(number), &action, nullptr) == 0, "sigaction");
}

static void remove_handler(const char *number) {
  require_success(signal(parse_number(number), SIG_DFL) == print_signal, "signal");
}

static void print_dispositions(const char *) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_DFL)
      printf("signal %d is %s\n", number, action.sa_handler == SIG_IGN ? "ignored" : "handled");
  }
}

// Inspection

static int count_entries(const char *path) {
  DIR *directory = opendir(path);
  require_success(directory, path);
  int count = 0;
  while (readdir(directory)) count++;
  closedir(directory);
  return count;
}

// Prints the kernel's view of the handlers, threads, descriptors and children.
static void print_resources(const char *) {
  FILE *status = fopen("/proc/self/status", "r");
  require_success(status, "/proc/self/status");
  for (char line[256]; fgets(line, sizeof line, status);) {
    if (strstr(line, "SigCgt:") || strstr(line, "Threads:")) fputs(line, stdout);
  }
  require_success(fclose(status) == 0, "fclose");
  printf("descriptors: %d\n", count_entries("/proc/self/fd"));
  printf("has children: %d\n", waitpid(-1, nullptr, WNOHANG | __WALL) != -1);
}

// Returns the number of allocated bytes, if the program has a sanitizer.
[[gnu::weak]] size_t
__sanitizer_get_current_allocated_bytes(void); // NOLINT(*-reserved-identifier,cert-dcl*)

static void print_heap_size(const char *) {
  struct mallinfo2 info = mallinfo2();
  printf("%zu\n", __sanitizer_get_current_allocated_bytes
                      ? __sanitizer_get_current_allocated_bytes()
                      : info.uordblks + info.hblkhd);
}

static void print_text(const char *text) {
  puts(text);
}

static const struct command {
  const char *name;
  void (*execute)(const char *argument);
} command_table[] = {
    {"open", open_state},
    {"close", close_state},
    {"file", run_file},
    {"run", run_statement},
    {"buffer", run_buffer},
    {"dump", run_dump},
    {"states", run_in_new_states},
    {"atexit", register_exit_handler},
    {"threads", run_in_threads},
    {"background", start_background_thread},
    {"pthread_exit", exit_main_thread},
    {"children", run_in_children},
    {"daemon", daemonize},
    {"chdir", change_directory},
    {"drop", drop_privileges},
    {"exit", call_exit},
    {"_exit", call_raw_exit},
    {"exec", execute_echo},
    {"failed-exec", execute_directory},
    {"abort", call_abort},
    {"raise", raise_signal},
    {"handle", install_handler},
    {"handle-once", install_one_shot_handler},
    {"default", remove_handler},
    {"dispositions", print_dispositions},
    {"resources", print_resources},
    {"heap", print_heap_size},
    {"print", print_text},
    {},
};

void run_commands(char **commands) {
  for (; *commands; commands++) {
    char *argument = *commands;
    const char *name = strsep(&argument, "=");
    const struct command *command = command_table;
    while (command->name && strcmp(command->name, name) != 0) command++;
    require_success(command->name, name);
    command->execute(argument);
  }
}
