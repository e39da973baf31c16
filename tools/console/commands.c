// The command table, and the commands that resume the program.
#include "console_internal.h"
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static void request_step(sonde_console *self, sonde_step step) {
  sonde_error error = {};
  if (step.count == 0) return;
  sonde_status status = sonde_suspension_request_step(self->suspension, step, &error);
  self->should_resume = sonde__check_command_status(status, &error);
}

static void handle_step_command(sonde_console *self, const char *count) {
  request_step(self, (sonde_step){SONDE_STEP_INTO, sonde__parse_positive_number(count, 1), false});
}

static void handle_next_command(sonde_console *self, const char *count) {
  request_step(self, (sonde_step){SONDE_STEP_OVER, sonde__parse_positive_number(count, 1), false});
}

static void handle_stepi_command(sonde_console *self, const char *count) {
  request_step(self, (sonde_step){SONDE_STEP_INTO, sonde__parse_positive_number(count, 1), true});
}

static void handle_nexti_command(sonde_console *self, const char *count) {
  request_step(self, (sonde_step){SONDE_STEP_OVER, sonde__parse_positive_number(count, 1), true});
}

static void handle_finish_command(sonde_console *self, const char *) {
  if (self->stack.frames != self->suspension->stack.frames) {
    sonde__print_error("cannot finish a frame of a suspended coroutine");
    return;
  }
  uint32_t count = 1;
  for (size_t i = 0; i < self->frame_index; i++)
    count += self->stack.frames[i].entry.frame->root != nullptr;
  request_step(self, (sonde_step){SONDE_STEP_OUT, count, false});
}

static void handle_continue_command(sonde_console *self, const char *argument) {
  if (*argument)
    sonde__print_error("`continue` and `run` take no argument, got '%s'; use `ignore` to skip hits",
                       argument);
  self->should_resume = !*argument;
}

static void handle_run_command(sonde_console *self, const char *argument) {
  if (self->has_started) {
    sonde__print_error("the program is already running; use `continue`, `finish` or `restart`");
  } else {
    handle_continue_command(self, argument);
  }
}

static void handle_restart_command(sonde_console *self, const char *) {
  sonde_error error = {};
  sonde_status status =
      sonde_suspension_restart_frame(self->suspension, sonde__get_selected_frame(self), &error);
  if (sonde__check_command_status(status, &error)) handle_step_command(self, "");
}

static void handle_return_command(sonde_console *self, const char *expression) {
  sonde_value value = sonde_null();
  if (*expression && !sonde__evaluate_text_in_selected_frame(self, expression, &value)) return;
  sonde_error error = {};
  sonde_status status = sonde_suspension_force_return(
      self->suspension, sonde__get_selected_frame(self), value, &error);
  if (sonde__check_command_status(status, &error)) handle_next_command(self, "");
}

static void handle_quit_command(sonde_console *self, const char *) {
  self->has_quit = self->should_resume = true;
}

static sonde__command_fn handle_help_command;

typedef struct command {
  const char *name, *aliases; // each alias has a space before and after it
  sonde__command_fn *run;
  const char *argument, *help;
  bool is_repeatable; // an empty line repeats the command
} command;

static const command commands[] = {
    {"break", " b ", sonde__handle_break_command, "[LOCATION] [if EXPR]",
     "set a breakpoint at [FILE:]LINE[:COLUMN] or FUNCTION", false},
    {"tbreak", "", sonde__handle_tbreak_command, "[LOCATION] [if EXPR]",
     "set a one-shot breakpoint", false},
    {"log", "", sonde__handle_log_command, "LOCATION, TEXT",
     "print TEXT at LOCATION, evaluating each {EXPR}", false},
    {"catch", "", sonde__handle_catch_command, "FILTER",
     "stop at all, caught, uncaught or no errors", false},
    {"condition", "", sonde__handle_condition_command, "N [EXPR]",
     "change a breakpoint's condition", false},
    {"ignore", "", sonde__handle_ignore_command, "N COUNT",
     "skip the next COUNT hits of breakpoint N", false},
    {"delete", " d cl clear ", sonde__handle_delete_command, "[N]", "delete breakpoint N, or all",
     false},
    {"disable", "", sonde__handle_disable_command, "[N]", "disable breakpoint N, or all", false},
    {"enable", "", sonde__handle_enable_command, "[N]", "enable breakpoint N, or all", false},
    {"run", " r ", handle_run_command, "", "start the program", false},
    {"continue", " c ", handle_continue_command, "", "resume the program; Ctrl-C pauses it", true},
    {"step", " s ", handle_step_command, "[COUNT]", "step to the next statement, entering calls",
     true},
    {"next", " n ", handle_next_command, "[COUNT]", "step to the next statement, skipping calls",
     true},
    {"stepi", " si ", handle_stepi_command, "[COUNT]",
     "step to the next start or end of an expression", true},
    {"nexti", " ni ", handle_nexti_command, "[COUNT]", "like stepi, but skip subexpressions", true},
    {"finish", "", handle_finish_command, "", "run until the selected frame exits", true},
    {"until", " advance ", sonde__handle_until_command, "LOCATION", "run until LOCATION is reached",
     false},
    {"return", "", handle_return_command, "[EXPR]", "force the selected frame to return EXPR",
     false},
    {"restart", "", handle_restart_command, "", "restart the selected frame", false},
    {"backtrace", " bt w where ", sonde__handle_backtrace_command, "[COUNT]",
     "print the call stack", false},
    {"frame", " f ", sonde__handle_frame_command, "[N]", "select frame N", false},
    {"up", " u ", sonde__handle_up_command, "[COUNT]", "select the caller", true},
    {"down", "", sonde__handle_down_command, "[COUNT]", "select the callee", true},
    {"coroutine", "", sonde__handle_coroutine_command, "[N]",
     "list suspended coroutines, or select N (0: running)", false},
    {"list", " l ", sonde__handle_list_command, "[LINE]", "print the source around LINE", true},
    {"print", " p ", sonde__handle_print_command, "EXPR", "print the value of EXPR", false},
    {"members", " pp ", sonde__handle_members_command, "EXPR [from N]", "list the members of EXPR",
     false},
    {"set", "", sonde__handle_set_command, "NAME = EXPR", "assign a variable", false},
    {"display", "", sonde__handle_display_command, "[EXPR]", "print EXPR at every stop", false},
    {"undisplay", "", sonde__handle_undisplay_command, "N", "delete display expression N", false},
    {"info", " i ", sonde__handle_info_command, "TOPIC", "list the locals, globals or breakpoints",
     false},
    {"help", " h ", handle_help_command, "[COMMAND]", "describe COMMAND, or all commands", false},
    {"quit", " q exit ", handle_quit_command, "", "terminate the program", false},
    {},
};

// Finds the command whose name, alias or unique name prefix is the first `length` bytes of `word`.
// Prints an error and returns nullptr if the command is unknown or the prefix is ambiguous.
static const command *find_command(const char *word, size_t length) {
  char padded_word[32];
  (void)snprintf(padded_word, sizeof padded_word, " %.*s ", (int)length, word);
  const command *found = nullptr;
  size_t match_count = 0;
  for (const command *entry = commands; entry->name; entry++) {
    bool has_prefix = strncmp(entry->name, word, length) == 0;
    if ((has_prefix && !entry->name[length]) || strstr(entry->aliases, padded_word)) return entry;
    if (has_prefix) found = entry;
    match_count += has_prefix;
  }
  if (match_count == 1) return found;
  sonde__print_error("%s command '%.*s'; try `help`", match_count ? "ambiguous" : "unknown",
                     (int)length, word);
  return nullptr;
}

static void print_command_help(const command *self) {
  constexpr int HELP_COLUMN = 29;
  int width = printf("%s %s", self->name, self->argument);
  printf("%*s%s", HELP_COLUMN - width, "", self->help);
  if (*self->aliases) printf(" (%.*s)", (int)strlen(self->aliases) - 2, self->aliases + 1);
  putchar('\n');
}

static void handle_help_command(sonde_console *, const char *argument) {
  const command *requested = *argument ? find_command(argument, strlen(argument)) : nullptr;
  if (requested) print_command_help(requested);
  for (const command *entry = commands; !*argument && entry->name; entry++)
    print_command_help(entry);
}

void sonde__execute_command(sonde_console *self, const char *line) {
  line += strspn(line, " \t");
  bool is_repeat = !*line;
  if (is_repeat) line = self->repeat_command;
  if (!line) return;
  size_t length = strcspn(line, " \t");
  const command *found = find_command(line, length);
  if (found) found->run(self, line + length + strspn(line + length, " \t"));
  if (is_repeat) return;
  free(self->repeat_command);
  self->repeat_command = nullptr;
  // Repeat `list` without its argument, so that it continues from `next_line`.
  if (found && found->is_repeatable)
    self->repeat_command = strdup(found->run == sonde__handle_list_command ? "list" : line);
}

void sonde__complete_command(const char *prefix, void (*visit)(void *data, const char *name),
                             void *data) {
  for (const command *entry = commands; entry->name; entry++) {
    if (strncmp(entry->name, prefix, strlen(prefix)) == 0) visit(data, entry->name);
  }
}
