// The terminal debugger's lifecycle, command loop and SIGINT handling.
#include "console_internal.h"
#include "report.h"
#include <ctype.h>
#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <sonde/helper_thread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

// Output and argument parsing

void sonde__print_escaped_bytes(const char *text, size_t length) {
  for (size_t i = 0; i < length; i++) {
    if (text[i] == '\t' || text[i] == '\n') {
      putchar(text[i]);
    } else {
      sonde__write_escaped((char[]){text[i], '\0'}, '\0', stdout);
    }
  }
}

void sonde__print_escaped_string(const char *text) {
  sonde__print_escaped_bytes(text, strlen(text));
}

void sonde__print_error(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text;
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  fputs("Error: ", stdout);
  if (length >= 0) {
    sonde__print_escaped_bytes(text, (size_t)length);
    free(text);
  }
  putchar('\n');
}

bool sonde__check_command_status(sonde_status status, sonde_error *error) {
  if (status == SONDE_OK) return true;
  sonde__print_error("%s", sonde_error_message(error));
  sonde_error_clear(error);
  return false;
}

uint32_t sonde__parse_positive_number(const char *text, uint32_t fallback) {
  if (!*text && fallback) return fallback;
  char *end;
  unsigned long long number = strtoull(text, &end, 10);
  if (isdigit((unsigned char)*text) && !*end && number > 0 && number < INT32_MAX)
    return (uint32_t)number;
  sonde__print_error("expected a positive integer, got '%s'", text);
  return 0;
}

// Numbered entries

sonde__entry *sonde__entry_add(sonde__entries *self, const char *text) {
  char *copy = strdup(text);
  if (!copy || !sonde_array_push(self, (sonde__entry){.text = copy})) {
    free(copy);
    sonde__print_error("out of memory storing '%s'", text);
    return nullptr;
  }
  return &self->items[self->count - 1];
}

sonde__entry *sonde__entry_find(const sonde__entries *self, const char *text, const char **rest) {
  char *end;
  unsigned long long number = strtoull(text, &end, 10);
  if (rest) *rest = end + strspn(end, " ");
  bool is_valid = !*end || (rest && *end == ' ');
  if (is_valid && number - 1 < self->count && self->items[number - 1].text) {
    return &self->items[number - 1];
  }
  sonde__print_error("no breakpoint or display has the number '%.*s'", (int)strcspn(text, " "),
                     text);
  return nullptr;
}

void sonde__entry_clear(sonde__entry *self) {
  free(self->text);
  free(self->condition);
  *self = (sonde__entry){};
}

static void entries_clear(sonde__entries *self) {
  for (size_t i = 0; i < self->count; i++) sonde__entry_clear(&self->items[i]);
  sonde_array_free(self);
}

// SIGINT handling. sonde_debugger_pause is not async-signal-safe, so the signal handler wakes
// `pause_thread`, which calls that function. The handler's state is global because signal
// dispositions are process-wide.

sonde_cancel sonde__console_cancel;

static struct {
  sem_t semaphore;
  atomic_bool is_suspended, is_closed;
  struct sigaction previous_action;
} interrupts;

static void on_interrupt(int) {
  int saved_errno = errno;
  if (interrupts.is_suspended) {
    sonde_cancel_set(&sonde__console_cancel, true);
  } else {
    sem_post(&interrupts.semaphore);
  }
  errno = saved_errno;
}

// Installs the SIGINT handler, with SA_RESTART unless `is_suspended` is true: SIGINT must interrupt
// a read at the prompt, but must not make the program's system calls fail with EINTR.
static void install_interrupt_handler(bool is_suspended, struct sigaction *previous_action) {
  interrupts.is_suspended = is_suspended;
  struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = is_suspended ? 0 : SA_RESTART};
  sigaction(SIGINT, &action, previous_action);
}

static void *pause_program_on_interrupt(void *debugger) {
  for (;;) {
    if (sem_wait(&interrupts.semaphore) != 0) continue;
    if (interrupts.is_closed) return nullptr;
    if (interrupts.is_suspended) continue;
    sonde_error error = {};
    sonde__check_command_status(sonde_debugger_pause(debugger, 0, &error), &error);
  }
}

// Debugger callbacks

static void run_command_loop(sonde_console *self) {
  while (!self->should_resume) {
    char *line = sonde__prompt_read(self->prompt);
    sonde_cancel_set(&sonde__console_cancel, false);
    sonde__execute_command(self, line ? line : "quit");
    free(line);
  }
  fflush(stdout);
}

static void on_suspend(void *data, sonde_suspension *suspension) {
  sonde_console *self = data;
  pthread_mutex_lock(&self->lock);
  if (!self->has_quit) {
    install_interrupt_handler(true, nullptr);
    sonde_cancel_set(&sonde__console_cancel, false);
    self->suspension = suspension;
    self->stack = suspension->stack;
    self->frame_index = sonde_suspension_get_default_frame_index(suspension);
    self->next_line = 0;
    self->should_resume = false;
    sonde__print_suspension(self);
    if (self->until_breakpoint) sonde_breakpoint_remove(self->debugger, self->until_breakpoint);
    self->until_breakpoint = 0;
    run_command_loop(self);
    self->has_started = true;
    self->suspension = nullptr;
    install_interrupt_handler(false, nullptr);
  }
  if (self->has_quit) sonde_suspension_terminate_context(suspension);
  pthread_mutex_unlock(&self->lock);
}

static void on_log_message(void *, uint32_t, const char *text) {
  flockfile(stdout);
  sonde__print_escaped_string(text);
  putchar('\n');
  funlockfile(stdout);
}

// Console lifecycle

static void console_delete(void *data) {
  sonde_console *self = data;
  entries_clear(&self->breakpoints);
  entries_clear(&self->displays);
  sonde__line_editor_delete(self->prompt);
  free(self->repeat_command);
  free(self);
}

sonde_status sonde_console_open(sonde_engine *engine, sonde_console **out, sonde_error *error) {
  sonde_console *self = malloc(sizeof *self);
  if (!self) return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating the console");
  *self = (sonde_console){.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
  self->prompt = sonde__prompt_new(self);
  sonde_debugger_config config = {on_suspend,     sonde__print_breakpoint_bound,
                                  on_log_message, .on_release = console_delete,
                                  .data = self,   .steps_by_expression = true};
  sonde_status status =
      self->prompt ? sonde_debugger_new(engine, sonde_engine_instrumenter(engine), &config,
                                        &self->debugger, error)
                   : sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating the prompt");
  if (status != SONDE_OK) {
    console_delete(self);
    return status;
  }

  sonde__handle_catch_command(self, "uncaught");
  interrupts.is_closed = false;
  sem_init(&interrupts.semaphore, 0, 0);
  status = sonde_debugger_pause(self->debugger, 0, error);
  int error_number = status == SONDE_OK
                         ? sonde_helper_thread_start(&self->pause_thread, nullptr,
                                                     pause_program_on_interrupt, self->debugger)
                         : 0;
  if (error_number != 0) {
    status = sonde_error_set(error, SONDE_NO_MEMORY, "cannot create the SIGINT handling thread: %s",
                             strerror(error_number));
  }
  if (status == SONDE_OK) {
    install_interrupt_handler(false, &interrupts.previous_action);
    *out = self;
  } else {
    sonde_debugger_delete(self->debugger);
  }
  return status;
}

bool sonde_console_has_quit(const sonde_console *self) {
  return self && self->has_quit;
}

void sonde_console_close(sonde_console *self, int status) {
  if (!self->has_quit) printf("The program exited with status %d.\n", status);
  sigaction(SIGINT, &interrupts.previous_action, nullptr);
  interrupts.is_closed = true;
  sem_post(&interrupts.semaphore);
  pthread_join(self->pause_thread, nullptr);
  sonde_debugger_delete(self->debugger); // frees `self` through `on_release`
}
