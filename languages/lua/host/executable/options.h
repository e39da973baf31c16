// The command line of lua5.4.
#ifndef SL_EXECUTABLE_OPTIONS_H
#define SL_EXECUTABLE_OPTIONS_H

#include <sonde/language.h>

typedef struct sl_options {
  const char *program_name; // the prefix of error messages
  sonde_arguments arguments;
  bool has_statement;       // -e
  bool is_interactive;      // -i
  bool shows_version;       // -v or -i
  bool ignores_environment; // -E
  bool script_is_stdin;     // -
} sl_options;

// One option, such as {'e', "x = 1"}.
typedef struct sl_option {
  char letter;       // '\0' if the option is not recognized
  const char *value; // nullptr if the option has none
} sl_option;

// Fills `out`, which borrows `argv`. After a usage error, prints a message and returns false.
[[nodiscard]] bool sl_options_parse(int argc, char **argv, sl_options *out);

// Returns the option that starts at `*index` in `self->arguments`, and advances `*index` past it.
sl_option sl_options_read_option(const sl_options *self, int *index);

#endif
