// The arguments, messages and exit statuses that the launcher's commands share.
#ifndef SONDE_CLI_COMMAND_LINE_H
#define SONDE_CLI_COMMAND_LINE_H

#include <sonde/console.h>
#include <sonde/dap.h>
#include <sonde/launcher.h>

enum { SONDE__EXIT_FAILED = 1, SONDE__EXIT_USAGE_ERROR = 2, SONDE__EXIT_TERMINATED = 124 };

typedef enum sonde__command_kind {
  SONDE__RUN,
  SONDE__DEBUG,
  SONDE__DAP,
  SONDE__EXEC
} sonde__command_kind;

// The parsed arguments of `run`, `debug`, `dap` or `exec`. `options` and `snippets` are
// null-terminated.
typedef struct sonde__command_line {
  sonde__command_kind command;
  const char **options;  // passed to the engine
  const char **snippets; // the arguments of -e
  const char *language;  // nullptr if not specified
  const char *file;      // nullptr if not specified
  sonde_arguments arguments;
  bool shows_help, shows_version;
  sonde_console *console; // set while `debug` runs the guest
  sonde_adapter *adapter; // set while `dap` runs the guest
} sonde__command_line;

// Prints one message to stderr. Returns `status`.
[[gnu::format(printf, 3, 4)]] int sonde__launcher_print_error(const sonde_launcher *self,
                                                              int status, const char *format, ...);

// Prints and clears `error`. Returns `status`, or SONDE__EXIT_FAILED if the error is
// SONDE_NO_MEMORY.
int sonde__launcher_report_error(const sonde_launcher *self, int status, sonde_error *error);

// Returns whether `first_argument` is an argument of an implicit `run` rather than a command. A
// guest that re-executes its interpreter through `argv[0]` passes no command.
bool sonde__is_implicit_run(const char *first_argument);

// Fills `out`, whose lists must each have capacity for `argc` entries. `argv[1]` is the command, or
// else the first argument of an implicit `run`.
int sonde__parse_command_line(const sonde_launcher *self, int argc, char **argv,
                              sonde__command_line *out);

// Returns nullptr if `request->language` is not the id of a registered language.
const sonde_language *sonde__choose_language(const sonde_launcher *self,
                                             const sonde__command_line *request);

#endif
