// Tests passing structs by value at every register position, to C functions and to callbacks. On
// Linux, a variadic function receives its arguments in the same registers as a non-variadic
// function, so one C function per struct type serves every signature.
#include "tests/support/support.h"
#include <sonde/ffi.h>
#include <sonde/lua.h>
#include <stdarg.h>

typedef struct large_result {
  long is_correct, padding[2];
} large_result;

// Each tested call passes `long_count` longs, `double_count` doubles, the struct, a long and a
// double.
static int long_count, double_count;

#define EIGHT_DOUBLES 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5
#define CALL_WITH_LONGS(count, ...)                                                                \
  if (long_count == (count)) {                                                                     \
    return double_count == 1 ? callback(__VA_ARGS__ __VA_OPT__(, ) 1.5, value, 8L, 9.5)            \
                             : callback(__VA_ARGS__ __VA_OPT__(, ) EIGHT_DOUBLES, value, 8L, 9.5); \
  }

// Defines a struct type, a function that checks it as an argument, and a function that passes it to
// a callback. `fields` must declare a, b and c, which hold the values 1, 2 and 3.
#define DEFINE_STRUCT(name, fields)                                                         \
  typedef struct name {                                                                     \
    fields;                                                                                 \
  } name##_struct;                                                                          \
  static bool check_##name(va_list *arguments) {                                            \
    bool is_correct = true;                                                                 \
    for (int i = 0; i < long_count; i++) is_correct &= va_arg(*arguments, long) == 7;       \
    for (int i = 0; i < double_count; i++) is_correct &= va_arg(*arguments, double) == 1.5; \
    name##_struct value = va_arg(*arguments, name##_struct);                                \
    return is_correct && value.a == 1 && value.b == 2 && value.c == 3 &&                    \
           va_arg(*arguments, long) == 8 && va_arg(*arguments, double) == 9.5;              \
  }                                                                                         \
  static long call_back_##name(long (*callback)(...)) {                                     \
    name##_struct value = {.a = 1, .b = 2, .c = 3};                                         \
    CALL_WITH_LONGS(0)                                                                      \
    CALL_WITH_LONGS(1, 7L)                                                                  \
    CALL_WITH_LONGS(2, 7L, 7L)                                                              \
    CALL_WITH_LONGS(3, 7L, 7L, 7L)                                                          \
    CALL_WITH_LONGS(4, 7L, 7L, 7L, 7L)                                                      \
    CALL_WITH_LONGS(5, 7L, 7L, 7L, 7L, 7L)                                                  \
    CALL_WITH_LONGS(6, 7L, 7L, 7L, 7L, 7L, 7L)                                              \
    return 0;                                                                               \
  }

// clang-format off
DEFINE_STRUCT(integer_double, int a; int b; double c)
DEFINE_STRUCT(integer_float, int a; float b; float c)
DEFINE_STRUCT(double_integer, double a; int b; int c)
DEFINE_STRUCT(two_integers, long a; int b; int c)
DEFINE_STRUCT(two_reals, float a; float b; double c)
DEFINE_STRUCT(nested, short a; struct { float b; float c; })
DEFINE_STRUCT(in_memory, long a; double b; long c)
// clang-format on

static const struct struct_case {
  const char *type, *value;
  bool (*check)(va_list *arguments);
  long (*call_back)(long (*callback)(...));
} cases[] =
    {
        {"{int,int,double}", "{1,2,3}", check_integer_double, call_back_integer_double},
        {"{int,float,float}", "{1,2,3}", check_integer_float, call_back_integer_float},
        {"{double,int,int}", "{1,2,3}", check_double_integer, call_back_double_integer},
        {"{long,int,int}", "{1,2,3}", check_two_integers, call_back_two_integers},
        {"{float,float,double}", "{1,2,3}", check_two_reals, call_back_two_reals},
        {"{i16,{float,float}}", "{1,{2,3}}", check_nested, call_back_nested},
        {"{long,double,long}", "{1,2,3}", check_in_memory, call_back_in_memory},
},
  *current_case;

static large_result check_arguments_with_large_result(...) {
  va_list arguments;
  va_start(arguments);
  large_result result = {.is_correct = current_case->check(&arguments)};
  va_end(arguments);
  return result;
}

static long check_arguments_with_register_result(...) {
  va_list arguments;
  va_start(arguments);
  long is_correct = current_case->check(&arguments);
  va_end(arguments);
  return is_correct;
}

// Defines `function` as the Lua global `f` with `signature`, and asserts that the Lua `expression`
// equals 1.
static void check_native_call_result(host *lua, const char *signature, sonde_c_function *function,
                                     const char *expression) {
  cr_assert(sonde_context_define(lua->context, "f", signature, function, nullptr) == SONDE_OK);
  cr_assert(host_run(lua, format_string("assert(%s == 1)", expression)) == SONDE_OK, "%s: %s",
            signature, sonde_error_message(&lua->error));
}

static void check_struct_passing(host *lua) {
  const char *types =
      format_string("%s%s%s", repeat_string("long,", (size_t)long_count),
                    repeat_string("double,", (size_t)double_count), current_case->type);
  const char *values =
      format_string("%s%s%s,8,9.5", repeat_string("7,", (size_t)long_count),
                    repeat_string("1.5,", (size_t)double_count), current_case->value);
  for (const char *const *rest = SONDE_STRINGS("long,double", "..."); *rest; rest++) {
    check_native_call_result(lua, format_string("long(%s,%s)", types, *rest),
                             (sonde_c_function *)check_arguments_with_register_result,
                             format_string("f(%s)", values));
    check_native_call_result(lua, format_string("{long,long,long}(%s,%s)", types, *rest),
                             (sonde_c_function *)check_arguments_with_large_result,
                             format_string("f(%s)[1]", values));
  }
  if (double_count != 1 && double_count != 8) return;
  check_native_call_result(
      lua, format_string("long(long(%s,long,double))", types),
      (sonde_c_function *)current_case->call_back,
      format_string("f(function(...) return is_equal({...}, {%s}) and 1 or 0 end)", values));
}

Test(ffi_structs, struct_arguments_keep_values_at_every_register_position) {
  host lua = host_open(&sonde_lua, nullptr);
  cr_assert(host_run(&lua,
                     "function is_equal(a, b)\n"
                     "  if type(a) ~= 'table' then return a == b end\n"
                     "  for i = 1, #a do if not is_equal(a[i], b[i]) then return false end end\n"
                     "  return #a == #b\n"
                     "end") == SONDE_OK);
  for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
    current_case = &cases[i];
    for (long_count = 0; long_count <= 6; long_count++) {
      for (double_count = 0; double_count <= 8; double_count++) check_struct_passing(&lua);
    }
  }
  host_close(&lua);
}
