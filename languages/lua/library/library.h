// Library registration and argument checking, shared by the standard libraries.
//
// A native function is a sonde_native_fn. It returns results (see core/call.h) or an abrupt
// completion, and uses SL_TRY to propagate its callees' completions. Arguments are numbered from 1,
// as in error messages.
#ifndef SL_LIBRARY_H
#define SL_LIBRARY_H

#include "core/call.h"
#include "core/error.h"
#include "core/metatable.h"
#include "core/number.h"
#include "core/operations.h"
#include "core/value_factory.h"

// Each sl_open_* function returns a new instance of its library, or an error. sl_open_base returns
// the globals table.
sonde_native_fn sl_open_base, sl_open_package, sl_open_coroutine, sl_open_table, sl_open_io,
    sl_open_os, sl_open_string, sl_open_math, sl_open_utf8, sl_open_debug;

// Opens the standard libraries that are not loaded, and registers each library as a global and as a
// loaded module.
sonde_value sl_open_libraries(sonde_frame *frame);

// A builtin function. It has the layout of an sl_native in an individual block that is already
// marked, so all states share a builtin that has no upvalue. `{}` terminates an array of entries.
typedef struct sl_function_entry {
  alignas(SL_GRANULE_SIZE) sl_block_info info;
  sonde_native_fn *function;
  sl_fast_path_fn *fast_path;
  sl_c_function *c_function;
  const char *name;
  uint32_t upvalue_count;
} sl_function_entry;

// `qualified_name` is a name such as "print", "string.rep" or "file:read", whose last component is
// the table key. `fast_path_function` may be nullptr.
#define SL_BUILTIN(qualified_name, native_function, fast_path_function) \
  {.info.is_marked = true,                                              \
   .function = (native_function),                                       \
   .fast_path = (fast_path_function),                                   \
   .name = (qualified_name)}

// Returns `entry` itself as a function value.
SONDE_INLINE sonde_value sl_builtin_to_value(const sl_function_entry *entry) {
  return sonde_pointer(SL_NATIVE, (const char *)entry + SL_INDIVIDUAL_BLOCK_OFFSET);
}

// sl_make_library stores `functions` in a new table with capacity for `extra_key_count` more keys,
// and sl_add_functions stores them in `table`. Both return the table, or the memory error. A
// non-nil `upvalue` becomes the only upvalue of every function.
sonde_value sl_make_library(sonde_frame *frame, const sl_function_entry *functions,
                            size_t extra_key_count);
sonde_value sl_add_functions(sonde_frame *frame, sl_table *table,
                             const sl_function_entry *functions, sonde_value upvalue);

// Returns upvalue `index` of the native function running in `frame`.
SONDE_INLINE sl_field *sl_get_upvalue(const sonde_frame *frame, uint32_t index) {
  return &((sl_native *)sonde_as_pointer(sonde_load(&frame->slots[-1])))->upvalues[index];
}

// Returns argument `argument_number`, or nil if it is missing.
SONDE_INLINE sonde_value sl_get_argument(const sonde_frame *frame, uint32_t argument_number) {
  return argument_number <= frame->argument_count ? sonde_load(&frame->slots[argument_number - 1])
                                                  : sonde_null();
}

// Returns the arguments starting at number `first`, as a result list.
SONDE_INLINE sonde_value sl_get_arguments_from(sonde_frame *frame, uint32_t first) {
  if (first > frame->argument_count) return sl_make_empty_results();
  return sl_return_slots(frame, &frame->slots[first - 1], frame->argument_count - first + 1);
}

// sl_raise_argument_error raises "bad argument #NUMBER to 'NAME' (MESSAGE)", where MESSAGE is
// formatted from `format`. For sl_raise_argument_type_error, MESSAGE is "EXPECTED expected, got
// TYPE".
SL_ERROR_PATH [[gnu::format(printf, 3, 4)]] sonde_value
sl_raise_argument_error(sonde_frame *frame, uint32_t argument_number, const char *format, ...);
SL_ERROR_PATH sonde_value sl_raise_argument_type_error(sonde_frame *frame, uint32_t argument_number,
                                                       const char *expected);

// Like sl_raise_argument_type_error, for an argument that is not stored in `frame`. `actual` is an
// empty result list if the argument is missing.
SL_ERROR_PATH sonde_value sl_raise_type_mismatch(sonde_frame *frame, uint32_t argument_number,
                                                 const char *expected, sonde_value actual);

// Each argument check below returns argument `argument_number`, coerced to the required type by
// Lua's rules, or an error. A string converted from a number replaces the argument in `frame`.
// sl_check_number does not convert integers to floats.
sonde_value sl_check_argument_present(sonde_frame *frame, uint32_t argument_number);
sonde_value sl_check_function(sonde_frame *frame, uint32_t argument_number);
sonde_value sl_check_number(sonde_frame *frame, uint32_t argument_number);
sonde_value sl_convert_argument_to_integer(sonde_frame *frame, uint32_t argument_number);
sonde_value sl_convert_argument_to_string(sonde_frame *frame, uint32_t argument_number);

SONDE_INLINE sonde_value sl_check_integer(sonde_frame *frame, uint32_t argument_number) {
  sonde_value value = sl_get_argument(frame, argument_number);
  return SONDE_LIKELY(value.type == SONDE_INTEGER)
             ? value
             : sl_convert_argument_to_integer(frame, argument_number);
}

SONDE_INLINE sonde_value sl_check_string(sonde_frame *frame, uint32_t argument_number) {
  sonde_value value = sl_get_argument(frame, argument_number);
  return SONDE_LIKELY(sl_is_string(value)) ? value
                                           : sl_convert_argument_to_string(frame, argument_number);
}

// Like sl_check_string, but also counts steps proportional to the string's length, for a caller
// that reads the entire string.
SONDE_INLINE sonde_value sl_check_string_and_count_steps(sonde_frame *frame,
                                                         uint32_t argument_number) {
  sonde_value string = SL_TRY(sl_check_string(frame, argument_number));
  SL_TRY(sl_count_string_steps(frame, string));
  return string;
}

SONDE_INLINE sonde_value sl_check_table(sonde_frame *frame, uint32_t argument_number) {
  sonde_value value = sl_get_argument(frame, argument_number);
  return value.type == SL_TABLE ? value
                                : sl_raise_argument_type_error(frame, argument_number, "table");
}

// Returns the index of the string in argument `argument_number` within the nullptr-terminated
// `options`, as an integer value, or an error if no option matches. `fallback` is the default for a
// missing argument; nullptr makes the argument required. sl_find_option looks up `name` instead of
// reading the argument.
sonde_value sl_check_option(sonde_frame *frame, uint32_t argument_number, const char *fallback,
                            const char *const *options);
sonde_value sl_find_option(sonde_frame *frame, uint32_t argument_number, const char *name,
                           const char *const *options);

// The SL_CHECK_* and SL_GET_*_OR macros evaluate to argument `argument_number` as a C value. If the
// argument check fails, they return the error from the enclosing function.
#define SL_CHECK_INTEGER(frame, argument_number) \
  sonde_as_integer(SL_TRY(sl_check_integer(frame, argument_number)))
#define SL_CHECK_FLOAT(frame, argument_number) \
  sl_to_float(SL_TRY(sl_check_number(frame, argument_number)))
#define SL_CHECK_STRING(frame, argument_number) \
  sl_as_string(SL_TRY(sl_check_string(frame, argument_number)))
#define SL_CHECK_C_STRING(frame, argument_number)                                              \
  ((const char *)sl_as_string(SL_TRY(sl_check_string_and_count_steps(frame, argument_number))) \
       ->bytes)
#define SL_CHECK_TABLE(frame, argument_number) \
  sl_as_table(SL_TRY(sl_check_table(frame, argument_number)))
#define SL_GET_INTEGER_OR(frame, argument_number, fallback)                 \
  (sl_is_nil(sl_get_argument(frame, argument_number)) ? (int64_t)(fallback) \
                                                      : SL_CHECK_INTEGER(frame, argument_number))
#define SL_GET_C_STRING_OR(frame, argument_number, fallback)       \
  (sl_is_nil(sl_get_argument(frame, argument_number)) ? (fallback) \
                                                      : SL_CHECK_C_STRING(frame, argument_number))

#endif
