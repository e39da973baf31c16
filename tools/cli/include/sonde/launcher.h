// The command-line front end, for any set of languages and tools.
#ifndef SONDE_LAUNCHER_H
#define SONDE_LAUNCHER_H

#include <sonde/engine.h>
#include <sonde/exec.h>

SONDE_BEGIN_C

// `languages` and `tools` are null-terminated.
typedef struct sonde_launcher {
  const char *name, *version;
  const sonde_language *const *languages; // the first is the default
  const sonde_tool *const *tools;         // nullptr selects sonde_standard_tools
  const sonde_exec_config *exec;          // nullptr if the launcher has no `exec` command
} sonde_launcher;

// A null-terminated list of the tools bundled with Sonde. Also usable in a sonde_engine_config.
extern const sonde_tool *const sonde_standard_tools[];

// Executes the command in `argv` and returns the exit status: the guest's exit status, 1 for a
// guest error or a failure to write results, 2 for a usage error, or 124 if a tool or a limit
// terminated the guest.
//
// Ownership: borrows all arguments.
// Threads:   one call at a time per process, because it uses getopt.
// Errors:    each error is printed as one message on stderr.
int sonde_launch(const sonde_launcher *self, int argc, char **argv);

// Returns the engine that all interpreters of this process share: the engine of the running
// sonde_launch, or else one that the first call creates with the null-terminated `languages`,
// sonde_standard_tools and the options in SONDE_OPTIONS. The tools of the created engine write
// their reports when the process ends, whether or not its contexts have been deleted.
//
// Ownership: the result is valid until the process ends, and must not be deleted. The elements of
//            `languages` are borrowed for as long.
// Threads:   any.
// Errors:    returns nullptr on allocation failure. If SONDE_OPTIONS is invalid, prints one message
//            on stderr and creates the engine without options.
sonde_engine *sonde_get_process_engine(const sonde_language *const *languages);

// Creates the engine of sonde_get_process_engine, unless it exists. Use it in an interpreter's own
// executable, which can reject invalid options. A failure to write a report, or to reach
// --coverage.fail-under, then changes the exit status 0 to 1.
//
// Ownership: as for sonde_get_process_engine.
// Threads:   any.
// Errors:    those of sonde_engine_new.
sonde_status sonde_start_process_engine(const sonde_language *const *languages, sonde_error *error);

SONDE_END_C

#endif
