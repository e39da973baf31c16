// Values and completions.
//
// A value is two words and is passed in registers. The framework defines null, booleans, integers
// and floats; the language defines every other type. A node that does not complete normally returns
// an abrupt *completion*: a value tagged with a sonde_completion. No longjmp crosses a node, so a
// wrapper observes every exit.
//
// Ownership: a value owns no memory; a pointer payload refers to the language's heap.
// Threads:   any.
// Errors:    none. Accessors do not check the type.
#ifndef SONDE_VALUE_H
#define SONDE_VALUE_H

#include <sonde/base.h>

SONDE_BEGIN_C

typedef struct [[nodiscard]] sonde_value {
  uint64_t bits;
  uint64_t type; // byte 0 is the type; byte 1 is a sonde_completion
} sonde_value;

enum {
  SONDE_NULL,
  SONDE_FALSE,
  SONDE_TRUE,
  SONDE_INTEGER,
  SONDE_FLOAT,
  SONDE__UNWIND_TOKEN,           // the payload of a tool's unwind; not a guest object
  SONDE__HOST_STRING,            // see sonde_text; never visible to guest code
  SONDE_FIRST_LANGUAGE_TYPE = 8, // types from this value to 255 are for the language
};

typedef enum sonde_completion {
  SONDE_NORMAL,
  SONDE_RETURN, // handled by the enclosing call; the payload is the result
  SONDE_BREAK,  // handled by the enclosing loop
  SONDE_JUMP,   // other control flow (continue, goto); handled by the language
  SONDE_TAIL_CALL,
  SONDE_ERROR,  // the payload is the guest's error value
  SONDE_UNWIND, // run cleanup handlers, but do not catch it; see sonde_is_tool_unwind
  SONDE_KILL,   // termination: propagate it without running any handler
} sonde_completion;

// Describes one allocation to tools. For a new value, `old_size` is 0 and `value` is null until the
// value is allocated. For a resized value, `value` is set both before and after the allocation.
typedef struct sonde_allocation {
  sonde_value value;
  size_t old_size, size; // either may be SONDE_UNKNOWN_SIZE
} sonde_allocation;

static constexpr size_t SONDE_UNKNOWN_SIZE = SIZE_MAX;

SONDE_INLINE sonde_value sonde_value_of(uint8_t type, uint64_t bits) {
  sonde_value value = {bits, type};
  return value;
}

SONDE_INLINE sonde_value sonde_null(void) {
  return sonde_value_of(SONDE_NULL, 0);
}

SONDE_INLINE sonde_value sonde_boolean(bool is_true) {
  return sonde_value_of(is_true ? SONDE_TRUE : SONDE_FALSE, 0);
}

SONDE_INLINE sonde_value sonde_integer(int64_t integer) {
  return sonde_value_of(SONDE_INTEGER, (uint64_t)integer);
}

SONDE_INLINE sonde_value sonde_float(double real) {
  uint64_t bits;
  __builtin_memcpy(&bits, &real, sizeof bits);
  return sonde_value_of(SONDE_FLOAT, bits);
}

SONDE_INLINE sonde_value sonde_pointer(uint8_t type, const void *pointer) {
  return sonde_value_of(type, (uintptr_t)pointer);
}

SONDE_INLINE int64_t sonde_as_integer(sonde_value value) {
  return (int64_t)value.bits;
}

SONDE_INLINE double sonde_as_float(sonde_value value) {
  double real;
  __builtin_memcpy(&real, &value.bits, sizeof real);
  return real;
}

SONDE_INLINE void *sonde_as_pointer(sonde_value value) {
  return (void *)(uintptr_t)value.bits;
}

// Returns a completion of `kind` whose payload is the normal value `payload`.
SONDE_INLINE sonde_value sonde_complete(sonde_completion kind, sonde_value payload) {
  payload.type |= (uint64_t)kind << 8;
  return payload;
}

// Returns true if `value` is an abrupt completion. A node must immediately return any completion
// that it does not handle.
SONDE_INLINE bool sonde_is_abrupt(sonde_value value) {
  return SONDE_UNLIKELY(value.type > UINT8_MAX);
}

SONDE_INLINE sonde_completion sonde_completion_of(sonde_value value) {
  return (sonde_completion)(value.type >> 8);
}

SONDE_INLINE sonde_value sonde_payload(sonde_value value) {
  return sonde_value_of((uint8_t)value.type, value.bits);
}

// Returns true for an unwind that a tool started, and false for other values, including an unwind
// with which a language closes a coroutine.
SONDE_INLINE bool sonde_is_tool_unwind(sonde_value value) {
  return sonde_completion_of(value) == SONDE_UNWIND &&
         sonde_payload(value).type == SONDE__UNWIND_TOKEN;
}

SONDE_END_C

#endif
