// Declarations shared by all headers: the main object types, status codes, errors and tags.
#ifndef SONDE_BASE_H
#define SONDE_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SONDE_BEGIN_C extern "C" {
#define SONDE_END_C }
#else
#define SONDE_BEGIN_C
#define SONDE_END_C
#endif

SONDE_BEGIN_C

typedef struct sonde_engine sonde_engine;     // owns all state; see engine.h
typedef struct sonde_context sonde_context;   // one instance of a language: its globals and heap
typedef struct sonde_language sonde_language; // see language.h
typedef struct sonde_source sonde_source;     // source text; see source.h
typedef struct sonde_root sonde_root;         // one function's AST; see root.h
typedef struct sonde_node sonde_node;         // see node.h
typedef struct sonde_frame sonde_frame;       // one activation of a function; see frame.h
typedef struct sonde_thread sonde_thread;     // the state of one thread in one context

// The binary interface version. A language or tool stores an ABI value computed from the headers it
// was compiled with, and an engine rejects a mismatch. The ABI value includes the sizes of the main
// structs, so adding a field to those structs changes it automatically. Increment
// SONDE__ABI_VERSION for any other binary-incompatible change.
static constexpr uint32_t SONDE__ABI_VERSION = 2;
#define SONDE__MAKE_ABI(sizes) ((uint64_t)SONDE__ABI_VERSION << 32 | (sizes))

// The result of a fallible call. A call that fails has no side effects.
typedef enum [[nodiscard]] sonde_status {
  SONDE_OK,
  SONDE_NO_MEMORY,
  SONDE_BAD_ARGUMENT, // an unknown option or language, an invalid filter, an oversized source
  SONDE_BAD_STATE,    // the object is in use or already disposed
  SONDE_IO_ERROR,
  SONDE_SYNTAX_ERROR,
  SONDE_GUEST_ERROR, // the program raised an uncaught error
  SONDE_EXITED,      // the program requested an exit
  SONDE_STOPPED,     // a budget was exceeded, or a tool or the host terminated the run
} sonde_status;

// The status and human-readable message of a failure. Initialize it with {}. Every `sonde_error
// *error` parameter accepts nullptr.
typedef struct sonde_error {
  sonde_status status;
  char *message; // owned; read it through sonde_error_message
} sonde_error;

// Replaces the status and message of `self`, and returns `status`.
//
// Ownership: `self` owns the formatted message.
// Threads:   any, one at a time for each `self`.
// Errors:    on allocation failure, the default message for `status` is used.
[[gnu::format(printf, 3, 4)]] sonde_status sonde_error_set(sonde_error *self, sonde_status status,
                                                           const char *format, ...);

// Returns the message of `self`, which is never nullptr.
//
// Ownership: the result is borrowed until `self` changes.
// Threads:   any.
// Errors:    none.
const char *sonde_error_message(const sonde_error *self);

// Frees the message of `self`, and resets `self` to {}.
//
// Ownership: the caller still owns `self`.
// Threads:   any, one at a time for each `self`.
// Errors:    none.
void sonde_error_clear(sonde_error *self);

typedef enum sonde_stream { SONDE_STDOUT, SONDE_STDERR } sonde_stream;

// A bit set of tags, which classify nodes for tools independently of the language.
typedef uint32_t sonde_tags;
enum {
  SONDE_TAG_ROOT = 1 << 0,      // an entire function, including its prologue
  SONDE_TAG_ROOT_BODY = 1 << 1, // a function, excluding its prologue
  SONDE_TAG_STATEMENT = 1 << 2,
  SONDE_TAG_EXPRESSION = 1 << 3,
  SONDE_TAG_CALL = 1 << 4,
  SONDE_TAG_BRANCH = 1 << 5, // a node that calls sonde_branch or sonde_loop_branch
  SONDE_TAG_LOOP = 1 << 6,
  SONDE_TAG_TRY = 1 << 7,
  SONDE_TAG_READ_VARIABLE = 1 << 8,
  SONDE_TAG_WRITE_VARIABLE = 1 << 9,
  SONDE_TAG_CONSTANT_CONDITION = 1 << 10, // a branch that can take only one direction
  SONDE_FIRST_OWN_TAG = 1 << 11,          // see `own_tags` in language.h, and sonde_tag_named
};

#define SONDE_INLINE static inline __attribute__((always_inline, unused))
#define SONDE_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define SONDE_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

SONDE_END_C

#endif
