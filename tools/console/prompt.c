// Command input, with completion of commands and variable names.
#include "console_internal.h"
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// The completion includes the space that separates the command from its argument.
static void add_command_completion(void *completions, const char *name) {
  char *word;
  if (asprintf(&word, "%s ", name) < 0) return;
  sonde__completions_add(completions, word);
  free(word);
}

static void add_variable_completion(void *completions, const char *name, sonde_value) {
  sonde__completions_add(completions, name);
}

static size_t complete_input(void *data, const char *input, sonde__completions *out) {
  const sonde_console *console = data;
  if (!strchr(input, ' ')) {
    sonde__complete_command(input, add_command_completion, out);
    return strlen(input);
  }
  return strlen(input) - sonde_suspension_list_completions(console->suspension,
                                                           sonde__get_selected_frame(console),
                                                           input, add_variable_completion, out);
}

sonde__line_editor *sonde__prompt_new(sonde_console *console) {
  return sonde__line_editor_new(&(sonde__line_editor_config){
      .history_name = ".sonde_history", .complete = complete_input, .data = console});
}

char *sonde__prompt_read(sonde__line_editor *editor) {
  char *line = nullptr;
  for (bool is_cancelled = true; is_cancelled;) {
    line = sonde__line_editor_read(editor, "(sonde) ", &is_cancelled);
  }
  if (!line) return nullptr;
  for (size_t end = strlen(line); end > 0 && isspace((unsigned char)line[end - 1]);) {
    line[--end] = '\0';
  }
  sonde__line_editor_add_history(editor, line);
  return line;
}
