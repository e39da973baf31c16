// For embedders: running programs with tools and the compiler.
//
// An *engine* owns options, tools and compiled code. A *context* is one instance of a language in
// an engine, with its own globals and heap. A *program* is a source that a context has parsed.
//
//   sonde_engine_config config = {
//       .languages = (const sonde_language *[]){&sonde_lua, nullptr},
//       .tools = (const sonde_tool *[]){&sonde_coverage, nullptr},
//       .options = (const char *[]){"--coverage=out.info", nullptr},
//   };
//   sonde_engine_new(&config, &engine, &error);       // check each status
//   sonde_context_new(engine, "lua", &context, &error);
//   sonde_program_parse(context, source, &program, &error);
//   sonde_program_run(program, nullptr, &result, &error);
//   sonde_context_delete(context);
//   sonde_engine_finalize(engine, &error);            // writes out.info
//   sonde_engine_delete(engine);
//
// Parsing, running, and creating or deleting a context *enter* the context. Any thread may enter,
// but only one at a time unless the language is thread-safe. A thread that is already inside a
// context, such as in a listener, may always re-enter it or enter another context of the engine.
// The guest code that it then runs is *tool code*: it emits no events, and is terminated after
// --instrument.steps calls and loop iterations.
#ifndef SONDE_ENGINE_H
#define SONDE_ENGINE_H

#include <sonde/language.h>

SONDE_BEGIN_C

typedef struct sonde_program sonde_program;
typedef struct sonde_tool sonde_tool; // see tool.h

// Each list is terminated by nullptr. A nullptr list is empty.
typedef struct sonde_engine_config {
  const sonde_language *const *languages;
  const sonde_tool *const *tools; // each tool is created on demand; see tool.h

  // Options in command-line syntax, such as "--compiler=off". The leading dashes are optional. They
  // override the options in the environment variable SONDE_OPTIONS.
  const char *const *options;
  bool ignores_environment;

  bool allows_native_libraries; // guests may open shared libraries, which can run arbitrary code

  const struct sonde_compiler_hooks *compiler; // optional; see compiler.h

  FILE *in, *out, *err; // for guests and tools; nullptr selects stdin, stdout or stderr
} sonde_engine_config;

// Creates an engine and the tools that its options enable.
//
// Ownership: copies the lists and options. Borrows the languages, tools and streams until
//            sonde_engine_delete.
// Threads:   any. Engines share no state.
// Errors:    SONDE_BAD_ARGUMENT for an unknown option, an invalid value, or a language or tool that
//            lacks a required field or has a different ABI; SONDE_IO_ERROR if a --tool library
//            cannot be loaded; SONDE_NO_MEMORY; any error from a tool's `create`.
sonde_status sonde_engine_new(const sonde_engine_config *config, sonde_engine **out,
                              sonde_error *error);

// Prints help text for every option that an engine with `config` accepts.
//
// Ownership: borrows `config` and `out`.
// Threads:   any.
// Errors:    a failed write sets the error indicator of `out`.
void sonde_engine_print_options(const sonde_engine_config *config, FILE *out);

// Finalizes every tool that is not yet finalized, which writes its report. Delete the contexts
// first if the reports must include the guest's finalizers.
//
// Ownership: borrows `self`.
// Threads:   any. If guest code is running, the reports omit its later events.
// Errors:    the first error that a tool returns. The other tools are still finalized, and their
//            errors are written to the engine's error stream. SONDE_BAD_STATE if
//            --instrument.verify reported a diagnostic.
sonde_status sonde_engine_finalize(sonde_engine *self, sonde_error *error);

// Returns true if sonde_engine_finalize would call the `finalize` of a tool.
//
// Ownership: borrows `self`.
// Threads:   any.
// Errors:    none.
bool sonde_engine_needs_finalization(sonde_engine *self);

// Finalizes the tools that are not yet finalized, disposes all tools, and frees the engine.
//
// Ownership: consumes `self`, which may be nullptr. Its contexts must have been deleted.
// Threads:   any, when no other thread is using the engine.
// Errors:    finalization errors are written to the engine's error stream.
void sonde_engine_delete(sonde_engine *self);

// Returns the embedder's instrumenter, which attaches listeners without a tool.
//
// Ownership: the engine owns the result, and disposes its remaining bindings on deletion.
// Threads:   any.
// Errors:    none.
sonde_instrumenter *sonde_engine_instrumenter(sonde_engine *self);

// Returns the languages of the engine's config, terminated by nullptr.
//
// Ownership: the result is borrowed from the engine.
// Threads:   any.
// Errors:    none.
const sonde_language *const *sonde_engine_languages(const sonde_engine *self);

// Returns the engine's output or error stream. Direct writes to it bypass output listeners.
//
// Ownership: the result is borrowed from the engine.
// Threads:   any.
// Errors:    none.
FILE *sonde_engine_output(const sonde_engine *self, sonde_stream stream);

// Creates a context for the language whose id is `language`.
//
// Ownership: the caller owns `*out`, until sonde_context_delete.
// Threads:   any.
// Errors:    SONDE_BAD_ARGUMENT for an unknown language, SONDE_NO_MEMORY, SONDE_GUEST_ERROR if the
//            language fails to start, SONDE_BAD_STATE if a context listener fails.
sonde_status sonde_context_new(sonde_engine *engine, const char *language, sonde_context **out,
                               sonde_error *error);

// Like sonde_context_new, but the context is private to a tool, for example to run its scripts. It
// emits no events, its roots are hidden, and all its guest code is tool code. The tool must delete
// it no later than in `dispose`.
sonde_status sonde_context_new_private(sonde_engine *engine, const char *language,
                                       sonde_context **out, sonde_error *error);

// Runs the language's garbage collector. Does nothing if the calling thread is already inside the
// context.
//
// Ownership: borrows `self`.
// Threads:   enters the context.
// Errors:    SONDE_BAD_STATE if the context is busy, SONDE_STOPPED, SONDE_NO_MEMORY.
sonde_status sonde_context_collect(sonde_context *self, sonde_error *error);

// Runs the guest's finalizers in `self`. Subsequent calls for the same context have no effect.
//
// Ownership: borrows `self`.
// Threads:   enters the context.
// Errors:    SONDE_EXITED if a finalizer exits, SONDE_STOPPED, SONDE_NO_MEMORY.
sonde_status sonde_context_finalize(sonde_context *self, sonde_error *error);

// Returns the guest's exit status after sonde_context_finalize returned SONDE_EXITED.
//
// Ownership: borrows `self`.
// Threads:   the thread that finalized the context.
// Errors:    none.
int sonde_context_get_exit_status(const sonde_context *self);

// Finalizes the context if it is not yet finalized, and frees it.
//
// Ownership: consumes `self`, which may be nullptr, and its remaining programs.
// Threads:   any, while no thread is in the context.
// Errors:    none.
void sonde_context_delete(sonde_context *self);

// Returns the language of the context.
//
// Ownership: borrows `self`.
// Threads:   any.
// Errors:    none.
const sonde_language *sonde_context_language(const sonde_context *self);

// Terminates the guest code of every thread in the context, at the thread's next poll. No guest
// handler can catch or delay the termination. Each run returns SONDE_STOPPED with a message that
// contains `reason` and the guest's stack trace. The context remains usable. Returns false, with no
// effect, if no thread is in the context.
//
// Ownership: copies `reason`.
// Threads:   any, including in a callback, but not in a signal handler.
// Errors:    none.
bool sonde_context_stop(sonde_context *self, const char *reason);

// Makes the running program raise an error that it can catch, as the language does for Ctrl-C. Has
// no effect if the language has no `request_user_interrupt`.
//
// Ownership: borrows `self`.
// Threads:   any. Async-signal-safe.
// Errors:    none.
void sonde_context_interrupt(sonde_context *self);

// Set the step and memory budgets, and return the current usage. A budget of 0 is unlimited and has
// no overhead. Exceeding a budget terminates the context as sonde_context_stop does.
//
// A step is a statement, a call, a branch, a loop iteration, or a unit of work in an operator or
// a library function. Step counts are identical in both tiers. Setting the step budget resets the
// count. Each additional thread in the context may exceed the budget by up to 1024 steps.
//
// Memory usage is the number of bytes that the language has reserved for the context's heap. The
// memory budget is relative to the usage at the time it is set. An allocation larger than the
// budget is rejected. Any other allocation that exceeds the budget triggers a garbage collection,
// and terminates the context if usage remains above the budget. The collection runs at the next
// poll, and until then the heap may grow to twice the budget.
//
// Ownership: borrows `self`.
// Threads:   any, including in a callback. While guest code runs, a count may be slightly stale.
// Errors:    SONDE_NO_MEMORY.
sonde_status sonde_context_limit_steps(sonde_context *self, uint64_t steps, sonde_error *error);
void sonde_context_limit_memory(sonde_context *self, size_t bytes);
uint64_t sonde_context_steps(sonde_context *self);
size_t sonde_context_memory(sonde_context *self);

// Writes `value`, which belongs to the context, in human-readable form. Runs no guest code.
//
// Ownership: borrows all arguments.
// Threads:   any thread that could currently enter the context.
// Errors:    a failed write sets the error indicator of `out`.
void sonde_context_display(const sonde_context *self, sonde_value value, FILE *out);

// Parses `source` without executing it.
//
// Ownership: the context retains `source` as long as necessary. The caller owns `*out`, until
//            sonde_program_delete or sonde_context_delete.
// Threads:   enters the context.
// Errors:    SONDE_SYNTAX_ERROR, SONDE_BAD_STATE if the context is busy, SONDE_NO_MEMORY.
sonde_status sonde_program_parse(sonde_context *context, sonde_source *source, sonde_program **out,
                                 sonde_error *error);

// Creates a program from a guest `function`, such as an argument of a native function, to run
// later.
//
// Ownership: as for sonde_program_parse. The program keeps `function` alive.
// Threads:   the thread of `frame`.
// Errors:    SONDE_NO_MEMORY.
sonde_status sonde_program_new_from_function(const sonde_frame *frame, sonde_value function,
                                             sonde_program **out, sonde_error *error);

// Runs the program to completion. It can be run again after any status. `arguments` and `result`
// may be nullptr.
//
// Ownership: a result on the guest heap is valid until the context is next entered.
// Threads:   enters the context. In a thread-safe language, several threads may run one program
//            concurrently.
// Errors:    SONDE_GUEST_ERROR; SONDE_EXITED, with the exit status as an integer in `*result`;
//            SONDE_STOPPED; SONDE_BAD_STATE if the context is busy; SONDE_NO_MEMORY.
sonde_status sonde_program_run(sonde_program *self, const sonde_arguments *arguments,
                               sonde_value *result, sonde_error *error);

// Frees the program, which allows the language to collect its function.
//
// Ownership: consumes `self`, which may be nullptr.
// Threads:   any, while no thread is running the program.
// Errors:    none.
void sonde_program_delete(sonde_program *self);

SONDE_END_C

#endif
