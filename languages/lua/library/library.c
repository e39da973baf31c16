#include "library/library.h"
#include "core/debug_info.h"
#include "library/traceback.h"
#include <string.h>

static const struct {
  const char *name;
  sonde_native_fn *open;
} libraries[] = {
    {"_G", sl_open_base},       {"package", sl_open_package}, {"coroutine", sl_open_coroutine},
    {"table", sl_open_table},   {"io", sl_open_io},           {"os", sl_open_os},
    {"string", sl_open_string}, {"math", sl_open_math},       {"utf8", sl_open_utf8},
    {"debug", sl_open_debug},
};

sonde_value sl_open_libraries(sonde_frame *frame) {
  sl_table *globals = sl_as_table(SL_TRY(sl_check_globals(frame)));
  sl_table *loaded = sl_as_table(SL_TRY(sl_ensure_registry_table(frame, "_LOADED")));
  constexpr size_t LIBRARY_COUNT = sizeof libraries / sizeof *libraries;
  if (!sl_table_reserve_keys(sl_get_state(frame), loaded, LIBRARY_COUNT))
    return sl_raise_memory_error(frame);
  for (size_t i = 0; i < LIBRARY_COUNT; i++) {
    sonde_value library = SL_TRY(sl_get_named_field(frame, loaded, libraries[i].name));
    if (!sl_is_true(library)) library = SL_TRY(libraries[i].open(frame));
    SL_TRY(sl_set_named_field(frame, loaded, libraries[i].name, library));
    SL_TRY(sl_set_named_field(frame, globals, libraries[i].name, library));
  }
  return sonde_null();
}

sonde_value sl_make_library(sonde_frame *frame, const sl_function_entry *functions,
                            size_t extra_key_count) {
  size_t count = 0;
  while (functions[count].name) count++;
  sl_table *table = sl_as_table(SL_TRY(sl_make_table(frame, 0, count + extra_key_count)));
  return sl_add_functions(frame, table, functions, sonde_null());
}

#define ASSERT_SAME_OFFSET(field)                                            \
  static_assert(offsetof(sl_function_entry, field) ==                        \
                    SL_INDIVIDUAL_BLOCK_OFFSET + offsetof(sl_native, field), \
                "sl_function_entry must have the layout of an sl_native in an individual block")
ASSERT_SAME_OFFSET(function);
ASSERT_SAME_OFFSET(fast_path);
ASSERT_SAME_OFFSET(c_function);
ASSERT_SAME_OFFSET(name);
ASSERT_SAME_OFFSET(upvalue_count);

// Returns `entry` itself as a function if `upvalue` is nil, and otherwise a copy with that upvalue.
static sonde_value instantiate_builtin(sonde_frame *frame, const sl_function_entry *entry,
                                       sonde_value upvalue) {
  if (sl_is_nil(upvalue)) return sl_builtin_to_value(entry);
  sonde_value function = SL_TRY(sl_make_builtin(frame, entry->name, entry->function, 1));
  sl_native *native = sonde_as_pointer(function);
  native->fast_path = entry->fast_path;
  sl_set_field(&native->upvalues[0], upvalue);
  return function;
}

sonde_value sl_add_functions(sonde_frame *frame, sl_table *table,
                             const sl_function_entry *functions, sonde_value upvalue) {
  for (const sl_function_entry *entry = functions; entry->name; entry++) {
    sonde_value function = SL_TRY(instantiate_builtin(frame, entry, upvalue));
    const char *separator = strpbrk(entry->name, ".:");
    SL_TRY(sl_set_named_field(frame, table, separator ? separator + 1 : entry->name, function));
  }
  return sl_table_to_value(table);
}

sonde_value sl_raise_argument_error(sonde_frame *frame, uint32_t argument_number,
                                    const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sonde_value formatted = sl_vformat_string(frame, format, arguments);
  va_end(arguments);
  const char *text = sl_as_string(SL_TRY(formatted))->bytes;

  if (!sl_get_frame_at_level(frame, 0)) // the host checks a value outside any function
    return sl_raise_error(frame, "bad argument #%d (%s)", (int)argument_number, text);
  sl_reference reference = sl_frame_get_reference(frame);
  // In a method call, `self` is implicit and does not count toward the argument number.
  if (reference.kind && strcmp(reference.kind, "method") == 0 && --argument_number == 0) {
    return sl_raise_error(frame, "calling '%s' on bad self (%s)", reference.name, text);
  }
  const char *name = reference.name;
  if (!name) {
    sonde_value exported = SL_TRY(sl_format_exported_name(frame, sl_frame_get_function(frame)));
    name = sl_is_nil(exported) ? "?" : sl_as_string(exported)->bytes;
  }
  return sl_raise_error(frame, "bad argument #%d to '%s' (%s)", (int)argument_number, name, text);
}

sonde_value sl_raise_type_mismatch(sonde_frame *frame, uint32_t argument_number,
                                   const char *expected, sonde_value actual) {
  const char *type = sl_get_display_type(sl_get_state(frame), actual);
  if (actual.type == SL_LIGHT_USERDATA) type = "light userdata";
  if (actual.type == SL_RESULTS) type = "no value";
  return sl_raise_argument_error(frame, argument_number, "%s expected, got %s", expected, type);
}

sonde_value sl_raise_argument_type_error(sonde_frame *frame, uint32_t argument_number,
                                         const char *expected) {
  sonde_value actual = argument_number > frame->argument_count
                           ? sl_make_empty_results()
                           : sl_get_argument(frame, argument_number);
  return sl_raise_type_mismatch(frame, argument_number, expected, actual);
}

sonde_value sl_check_argument_present(sonde_frame *frame, uint32_t argument_number) {
  if (argument_number > frame->argument_count)
    return sl_raise_argument_error(frame, argument_number, "value expected");
  return sl_get_argument(frame, argument_number);
}

sonde_value sl_check_function(sonde_frame *frame, uint32_t argument_number) {
  sonde_value value = sl_get_argument(frame, argument_number);
  return sl_is_function(value) ? value
                               : sl_raise_argument_type_error(frame, argument_number, "function");
}

sonde_value sl_check_number(sonde_frame *frame, uint32_t argument_number) {
  sonde_value value = sl_get_argument(frame, argument_number);
  if (SONDE_LIKELY(sl_is_number(value))) return value;
  value = SL_TRY(sl_coerce_to_number(frame, value));
  return sl_is_nil(value) ? sl_raise_argument_type_error(frame, argument_number, "number") : value;
}

sonde_value sl_convert_argument_to_integer(sonde_frame *frame, uint32_t argument_number) {
  int64_t integer;
  if (sl_to_integer(SL_TRY(sl_check_number(frame, argument_number)), &integer)) {
    return sonde_integer(integer);
  }
  return sl_raise_argument_error(frame, argument_number, "number has no integer representation");
}

sonde_value sl_convert_argument_to_string(sonde_frame *frame, uint32_t argument_number) {
  sonde_value value = sl_get_argument(frame, argument_number);
  if (sl_is_string(value)) return value;
  if (!sl_is_number(value)) return sl_raise_argument_type_error(frame, argument_number, "string");
  sonde_value string = SL_TRY(sl_number_to_string(frame, value));
  sonde_store(&frame->slots[argument_number - 1], string);
  return string;
}

sonde_value sl_check_option(sonde_frame *frame, uint32_t argument_number, const char *fallback,
                            const char *const *options) {
  const char *name = fallback ? SL_GET_C_STRING_OR(frame, argument_number, fallback)
                              : SL_CHECK_C_STRING(frame, argument_number);
  return sl_find_option(frame, argument_number, name, options);
}

sonde_value sl_find_option(sonde_frame *frame, uint32_t argument_number, const char *name,
                           const char *const *options) {
  for (int64_t i = 0; options[i]; i++) {
    if (strcmp(options[i], name) == 0) return sonde_integer(i);
  }
  return sl_raise_argument_error(frame, argument_number, "invalid option '%s'", name);
}
