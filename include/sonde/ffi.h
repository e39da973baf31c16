// A language-independent foreign function interface: calls between guest code and C.
//
// A signature is a function type in this notation:
//
//   int(string, ...)                                     a function; `...` makes it variadic
//   {int, int}(int, int)                                 a struct, passed by value
//   void(pointer, size, size, int(pointer, pointer))     a function parameter is a callback
//
// The other types are void, bool, int, uint, long, ulong, size, i8 to i64, u8 to u64, float,
// double, pointer and string. An integer must be in the range of its type, except that u64 accepts
// any 64-bit pattern. Null converts to a null pointer. A variadic argument is passed as a long if
// it is an integer, as a double if it is a float, and otherwise as a pointer.
//
// An embedder needs only sonde_context_define and sonde_context_call. A language describes its
// values with a sonde_marshaller, and builds its guest API on the other functions. C code is not
// sandboxed, so a language must expose that API only if sonde_library_open succeeds.
#ifndef SONDE_FFI_H
#define SONDE_FFI_H

#include <sonde/native.h>

SONDE_BEGIN_C

typedef struct sonde_c_type sonde_c_type;
typedef struct sonde_callback sonde_callback;
typedef void sonde_c_function(void); // a generic function type; cast to it from any signature

static constexpr int SONDE_MAX_C_MEMBERS = 32; // maximum call arguments or struct fields
static constexpr int SONDE_MAX_C_DEPTH = 8;    // maximum nesting depth of a type
static constexpr int SONDE_MAX_C_SIZE = 512;   // maximum size of a struct, in bytes

// Defines a guest global `name` that calls `function`. Does not require `allows_native_libraries`.
//
//   sonde_context_define(context, "hypot", "double(double, double)",
//                        (sonde_c_function *)hypot, &error);
//
// Ownership: copies `name` and `signature`.
// Threads:   enters the context.
// Errors:    SONDE_BAD_ARGUMENT for an invalid `signature` or a language without a marshaller,
//            SONDE_BAD_STATE if the context is busy, SONDE_NO_MEMORY.
sonde_status sonde_context_define(sonde_context *context, const char *name, const char *signature,
                                  sonde_c_function *function, sonde_error *error);

// Like sonde_context_define, but `function` reads unconverted guest values from the first
// `frame->argument_count` slots. It returns one value, or an error from the marshaller's
// `raise_error`. `data` is borrowed for the lifetime of the context.
typedef sonde_value sonde_host_fn(void *data, sonde_frame *frame);

sonde_status sonde_context_define_native(sonde_context *context, const char *name,
                                         sonde_host_fn *function, void *data, sonde_error *error);

// Calls the guest's global function `name`, and stores its first result in `*result` unless
// `result` is nullptr.
//
//   sonde_value arguments[] = {sonde_text("pears"), sonde_integer(3)};
//   sonde_context_call(context, "order", arguments, 2, &result, &error);
//
// Ownership: borrows `arguments`. A result on the guest heap is valid until the context is next
//            entered, and may be passed as an argument to that next call.
// Threads:   enters the context.
// Errors:    SONDE_BAD_ARGUMENT if `name` is not a function, the language has no marshaller, or
//            `count` exceeds SONDE_MAX_C_MEMBERS; any error of sonde_program_run.
sonde_status sonde_context_call(sonde_context *context, const char *name,
                                const sonde_value *arguments, size_t count, sonde_value *result,
                                sonde_error *error);

// Wraps `text` as an argument for sonde_context_call, which copies it to a guest string. The result
// is not valid anywhere else.
SONDE_INLINE sonde_value sonde_text(const char *text) {
  return text ? sonde_pointer(SONDE__HOST_STRING, text) : sonde_null();
}

// Converts between a language's values and C values. Only `call` may collect garbage or run guest
// code.
struct sonde_marshaller {
  bool has_booleans; // if false, a C bool converts to the integer 0 or 1

  // Each `read_*` function returns false if `value` has a different type. A string is
  // NUL-terminated. A record (the guest form of a C struct) must have exactly `count` fields.
  bool (*read_string)(sonde_value value, const char **out);
  bool (*read_pointer)(sonde_value value, void **out);
  bool (*read_record)(sonde_value value, sonde_value *fields, size_t count);
  bool (*is_function)(sonde_value value);
  const char *(*type_name)(sonde_value value);

  // Each `make_*` function returns a value or an error. `text` and `pointer` are never nullptr.
  sonde_value (*make_string)(sonde_frame *frame, const char *text);
  sonde_value (*make_pointer)(sonde_frame *frame, void *pointer);
  sonde_value (*make_record)(sonde_frame *frame, const sonde_value *fields, size_t count);

  // Calls a guest function from a native frame or a base frame, and returns its single result. C
  // frames are on the stack, so the call must always return and must not yield.
  sonde_value (*call)(sonde_frame *frame, sonde_value function, const sonde_value *arguments,
                      size_t count);

  // Raises `message` as an error about the argument with 1-based index `argument`. If `argument` is
  // 0, the error does not refer to an argument.
  sonde_value (*raise_error)(sonde_frame *frame, uint32_t argument, const char *message);

  // Implements sonde_context_define. Takes ownership of `signature`, even on failure. Returns null
  // or an error.
  sonde_value (*define)(sonde_frame *base, const char *name, sonde_c_type *signature,
                        sonde_c_function *function);

  // Optional; required by sonde_context_call. Returns the value of the global `name`, null if it is
  // undefined, or an error.
  sonde_value (*find)(sonde_frame *base, const char *name);
};

// Parse `text` as a type. sonde_c_signature_parse accepts only a function type.
//
// Ownership: the caller owns `*out`, until sonde_c_type_delete.
// Threads:   any. Types are immutable.
// Errors:    SONDE_BAD_ARGUMENT, with the character position and the cause; SONDE_NO_MEMORY.
sonde_status sonde_c_type_parse(const char *text, sonde_c_type **out, sonde_error *error);
sonde_status sonde_c_signature_parse(const char *text, sonde_c_type **out, sonde_error *error);

// sonde_c_type_delete frees `self`. sonde_c_type_size returns the size of `self` in bytes. The size
// of void is 0, and the size of a function is the size of a pointer.
//
// Ownership: sonde_c_type_delete consumes `self`, which may be nullptr; sonde_c_type_size borrows
//            it.
// Threads:   any.
// Errors:    none.
void sonde_c_type_delete(sonde_c_type *self);
size_t sonde_c_type_size(const sonde_c_type *self);

// The remaining functions are called from native functions. Their defaults are:
//
// Ownership: borrows its arguments.
// Threads:   the thread of `frame`.
// Errors:    returned as completions, which the marshaller creates.

// Calls `function` with the frame's arguments from 1-based index `first`, and preserves the errno
// that `function` sets. A guest function argument becomes a callback that is valid until the call
// returns.
//
// C frames are never unwound. If a callback completes with an error or a kill, it and all later
// callbacks return zero to C, and this function returns that completion after `function` returns.
sonde_value sonde_c_call(sonde_frame *frame, const sonde_c_type *signature,
                         sonde_c_function *function, uint32_t first);

// sonde_c_read converts the memory at `address` to a guest value. sonde_c_write stores the argument
// with 1-based index `argument` there, and returns null. `address` may be unaligned. Guest strings
// and functions cannot be written, because nothing would keep them alive.
sonde_value sonde_c_read(sonde_frame *frame, const sonde_c_type *type, const void *address);
sonde_value sonde_c_write(sonde_frame *frame, const sonde_c_type *type, void *address,
                          uint32_t argument);

// Creates a callback that C code may retain. It runs `function` only when C calls it inside a
// sonde_c_call of the same context, on the same thread. Otherwise it returns zero.
//
// Ownership: the caller owns `*out`, until sonde_callback_delete, and must keep `signature` and
//            `function` alive until then.
// Errors:    SONDE_BAD_ARGUMENT for a variadic `signature`, SONDE_NO_MEMORY.
sonde_status sonde_callback_new(const sonde_frame *frame, const sonde_c_type *signature,
                                sonde_value function, sonde_callback **out, sonde_error *error);
void *sonde_callback_address(const sonde_callback *self);
void sonde_callback_delete(sonde_callback *self); // `self` may be nullptr

SONDE_END_C

#endif
