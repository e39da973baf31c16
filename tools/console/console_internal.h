// Internal state of the terminal debugger.
#ifndef SONDE_CONSOLE_INTERNAL_H
#define SONDE_CONSOLE_INTERNAL_H

#include "line_editor.h"
#include <pthread.h>
#include <sonde/array.h>
#include <sonde/console.h>
#include <sonde/debug.h>
#include <stdatomic.h>

// A breakpoint or a display expression. Its user-visible number is its list index plus 1.
typedef struct sonde__entry {
  char *text;      // the command argument; nullptr once the entry is deleted
  uint32_t id;     // the breakpoint's ID in the debugger session
  char *condition; // the breakpoint's condition, or nullptr
} sonde__entry;

typedef SONDE_ARRAY(sonde__entry) sonde__entries;

struct sonde_console {
  sonde_debugger *debugger;
  sonde__line_editor *prompt;
  pthread_t pause_thread;
  atomic_bool has_quit;

  // A recursive mutex that serializes terminal access and guards the remaining fields of this
  // struct.
  pthread_mutex_t lock;
  sonde__entries breakpoints, displays;
  uint32_t error_breakpoint; // the ID of the `catch` breakpoint, or 0
  uint32_t until_breakpoint; // the ID of the `until` breakpoint, or 0
  bool has_started;          // the program has resumed from its first suspension
  char *repeat_command;      // the command that an empty line repeats, or nullptr

  // The current suspension. This field and the following fields are valid only while a thread is
  // suspended.
  sonde_suspension *suspension;
  sonde_suspension_stack stack; // the running stack, or the stack selected by `coroutine`
  size_t frame_index;
  uint32_t next_line; // the next line for `list`; if 0, `list` centers on the frame's line
  bool should_resume;
};

typedef void sonde__command_fn(sonde_console *self, const char *argument);

// console.c

// Cancellation flag for the running command. The SIGINT handler sets it while a thread is
// suspended.
extern sonde_cancel sonde__console_cancel;

// Prints a command's error message.
[[gnu::format(printf, 1, 2)]] void sonde__print_error(const char *format, ...);

// Returns whether `status` is SONDE_OK. If it is not, prints and clears `error`.
bool sonde__check_command_status(sonde_status status, sonde_error *error);

// sonde__print_escaped_bytes and sonde__print_escaped_string print `text` with control characters
// other than tab and newline escaped, so that guest text cannot inject terminal escape sequences.
void sonde__print_escaped_bytes(const char *text, size_t length);
void sonde__print_escaped_string(const char *text);

// Parses `text` as a positive decimal integer. If `text` is empty and `fallback` is nonzero,
// returns `fallback`. For invalid input, prints an error and returns 0.
uint32_t sonde__parse_positive_number(const char *text, uint32_t fallback);

// sonde__entry_add appends an entry with a copy of `text`. sonde__entry_find parses an entry number
// at the start of `text`, returns that entry, and stores the remaining text in `*rest` unless
// `rest` is nullptr. On failure, both functions print an error and return nullptr.
sonde__entry *sonde__entry_add(sonde__entries *self, const char *text);
sonde__entry *sonde__entry_find(const sonde__entries *self, const char *text, const char **rest);
void sonde__entry_clear(sonde__entry *self);

// commands.c

void sonde__execute_command(sonde_console *self, const char *line);

// Visits each command name that starts with `prefix`.
void sonde__complete_command(const char *prefix, void (*visit)(void *data, const char *name),
                             void *data);

// breakpoints.c

void sonde__print_breakpoint_bound(void *console, const sonde_breakpoint_state *state);
void sonde__print_breakpoint_hit(const sonde_console *self, sonde_hit hit);

sonde__command_fn sonde__handle_break_command, sonde__handle_tbreak_command,
    sonde__handle_log_command, sonde__handle_until_command, sonde__handle_catch_command,
    sonde__handle_condition_command, sonde__handle_ignore_command, sonde__handle_delete_command,
    sonde__handle_enable_command, sonde__handle_disable_command, sonde__list_breakpoints;

// inspect_commands.c

// Returns the selected frame, or nullptr if the stack is empty.
const sonde_suspension_frame *sonde__get_selected_frame(const sonde_console *self);

// Evaluates the expression `text` in the selected frame, and stores its value in `*out`. On
// failure, prints the error and returns false.
bool sonde__evaluate_text_in_selected_frame(sonde_console *self, const char *text,
                                            sonde_value *out);

// Prints the reason and location of the suspension, and the display expressions.
void sonde__print_suspension(sonde_console *self);

sonde__command_fn sonde__handle_backtrace_command, sonde__handle_frame_command,
    sonde__handle_up_command, sonde__handle_down_command, sonde__handle_coroutine_command,
    sonde__handle_list_command, sonde__handle_print_command, sonde__handle_set_command,
    sonde__handle_members_command, sonde__handle_display_command, sonde__handle_undisplay_command,
    sonde__handle_info_command;

// prompt.c

// Creates the command prompt of `console`. Returns nullptr on allocation failure.
sonde__line_editor *sonde__prompt_new(sonde_console *console);

// Reads a line and strips trailing whitespace. The caller frees the result. Returns nullptr at end
// of input.
char *sonde__prompt_read(sonde__line_editor *editor);

#endif
