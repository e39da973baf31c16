// Shared test helpers. Each test runs in a separate process, and a helper fails the test on error.
// Values returned by helpers are valid until the test ends, and must not be freed.
#ifndef SONDE_TESTS_SUPPORT_H
#define SONDE_TESTS_SUPPORT_H

#include <criterion/criterion.h>
#include <sonde/tool.h>
#include <string.h>

// Executes the following statement once per compiler mode, with `option` set to the --compiler
// option for that mode.
#define FOR_EACH_MODE(option)                                                                  \
  for (const char *const *                                                                     \
           option##_at = SONDE_STRINGS("--compiler=off", "--compiler=on", "--compiler=eager"), \
          *(option);                                                                           \
       ((option) = *option##_at); option##_at++)

#define assert_contains(text, part) \
  cr_assert(strstr(text, part), "expected \"%s\" in \"%s\"", part, text)
#define assert_not_contains(text, part) \
  cr_assert(!strstr(text, part), "did not expect \"%s\" in \"%s\"", part, text)
#define assert_string_equal(text, expected) \
  cr_assert(strcmp(text, expected) == 0, "expected \"%s\", got \"%s\"", expected, text)

// Strings

[[gnu::format(printf, 1, 2)]] const char *format_string(const char *format, ...);
const char *repeat_string(const char *string, size_t count);
const char *read_stream(FILE *file); // returns the entire contents, from offset 0

// Files

// enter_temp_directory creates a temporary directory and makes it the working directory;
// remove_temp_directory removes it. Use them as a suite's `.init` and `.fini`.
void enter_temp_directory(void);
void remove_temp_directory(void);
const char *get_temp_directory(void);

void file_write(const char *path, const char *contents);
const char *file_read(const char *path);

// Subprocesses

typedef struct process_result {
  int status; // the exit status, or 128 + N if signal N terminated the process
  int pid;
  const char *out, *err;
} process_result;

// Runs `argv[0]`, searching PATH, with `input` (which may be nullptr) as its standard input.
process_result process_run(const char *const *argv, const char *input);

// Disables LeakSanitizer in the subprocesses of this test. Use it for a process that cannot free
// its memory, such as one that ends inside C code.
void disable_leak_detection(void);

#define RUN_COMMAND(...) process_run(SONDE_STRINGS(__VA_ARGS__), nullptr)
#define RUN_SONDE(...) RUN_COMMAND(SONDE_PROGRAM, __VA_ARGS__)

// In-process engine

// An engine and one context, with output captured in temporary files.
typedef struct host {
  sonde_engine *engine;
  sonde_context *context;
  FILE *out, *err;
  sonde_error error;  // error of the last run
  sonde_value result; // result of the last run
} host;

// Creates an engine with `language` and the coverage, profile, trace, allocations, limits and
// script tools, and one context. The engine ignores SONDE_OPTIONS.
host host_open(const sonde_language *language, const char *const *options);
void host_close(host *self);

// Parses `text`, which must be valid, as a source named "test".
sonde_program *host_parse(host *self, const char *text);

// Parses and runs `text` as a source named "test".
sonde_status host_run(host *self, const char *text);

#endif
