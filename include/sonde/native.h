// For interpreter authors: loading and calling native code that was not written for Sonde.
#ifndef SONDE_NATIVE_H
#define SONDE_NATIVE_H

#include <sonde/language.h>

SONDE_BEGIN_C

// A shared library. It is never unloaded, because its threads and exit handlers may outlive any
// engine.
typedef struct sonde_library sonde_library;

// Opens the library at `path`, using the search rules of dlopen. A nullptr `path` means the
// executable and its dependencies. If `is_global` is set, libraries opened later can resolve its
// symbols.
//
// Ownership: the library remains loaded until the process exits.
// Threads:   the thread of `frame`.
// Errors:    SONDE_BAD_STATE unless the engine has `allows_native_libraries`; SONDE_IO_ERROR.
sonde_status sonde_library_open(const sonde_frame *frame, const char *path, bool is_global,
                                sonde_library **out, sonde_error *error);

// Stores the address of the function or variable `name` in `*out`.
//
// Ownership: borrows its arguments.
// Threads:   any.
// Errors:    SONDE_BAD_ARGUMENT if the library does not define `name`.
sonde_status sonde_library_find(sonde_library *self, const char *name, void **out,
                                sonde_error *error);

// Calls `run(data)` with at least SONDE_FOREIGN_STACK bytes of C stack above a guard page. Foreign
// code performs no stack checks, and often needs more than a fiber's initial stack.
//
// Ownership: borrows its arguments.
// Threads:   the thread of `frame`. `run` may call guest code and switch fibers.
// Errors:    returns false on stack overflow, without calling `run`; sonde_overflow creates the
//            error.
static constexpr int SONDE_FOREIGN_STACK = 1024 * 1024;
bool sonde_run_on_native_stack(const sonde_frame *frame, void (*run)(void *data), void *data);

// Returns true if the current C stack has SONDE_FOREIGN_STACK bytes available, so that the caller
// can call foreign code without sonde_run_on_native_stack.
//
// Ownership: borrows `frame`.
// Threads:   the thread of `frame`.
// Errors:    none.
SONDE_INLINE bool sonde_has_native_stack(const sonde_frame *frame) {
  return (uintptr_t)__builtin_frame_address(0) >= frame->thread->stack_limit + SONDE_FOREIGN_STACK;
}

SONDE_END_C

#endif
