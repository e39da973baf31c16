// Tests native calls from Lua and tiny.
#include "tests/support/support.h"
#include <sonde/ffi.h>
#include <sonde/lua.h>
#include <sonde/tiny.h>
#include <stdlib.h>

TestSuite(ffi, .init = enter_temp_directory, .fini = remove_temp_directory);

Test(ffi, computes_type_sizes) {
  static const struct {
    const char *text;
    size_t size;
  } cases[] = {{"void", 0}, {" u16 ", 2}, {"{i8,{double},i8}", 24}, {"{int}(int(),...)", 8}};
  for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
    sonde_c_type *type;
    cr_assert(sonde_c_type_parse(cases[i].text, &type, nullptr) == SONDE_OK, "%s", cases[i].text);
    cr_assert(sonde_c_type_size(type) == cases[i].size, "%s", cases[i].text);
    sonde_c_type_delete(type);
  }
}

Test(ffi, signature_error_reports_cause_and_position) {
  const char *large = format_string("{%sdouble}", repeat_string("double,", 31));
  const char *const cases[][2] = {
      {"", "type expected at character 1 of ''"},
      {"int", "'(' expected at character 4"},
      {"int(int", "',' or ')' expected at character 8"},
      {"int(in)", "unknown type 'in' at character 5"},
      {"int(void)", "only a result can be void"},
      {"int(...)", "type expected"},
      {"int(int, ..., int)", "')' expected"},
      {"{}()", "type expected"},
      {"{int()", "',' or '}' expected"},
      {"int()()", "unexpected text '()' at character 6"},
      {format_string("int(%sint)", repeat_string("int,", 32)), "more than 32 fields or parameters"},
      {repeat_string("{", 100000), "type nesting depth exceeds 8"},
      {format_string("{%s,%s,i8}()", large, large),
       "struct size 520 exceeds the maximum of 512 bytes"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
    sonde_c_type *type = nullptr;
    sonde_error error = {};
    cr_assert(sonde_c_signature_parse(cases[i][0], &type, &error) == SONDE_BAD_ARGUMENT && !type);
    assert_contains(sonde_error_message(&error), cases[i][1]);
    sonde_error_clear(&error);
  }
}

Test(ffi, lua_program_calls_c_functions) {
  static const char script[] = SONDE_SOURCE_DIR "/tests/lua/ffi.lua";
  FOR_EACH_MODE(mode) {
    process_result run = RUN_SONDE("run", mode, script);
    assert_string_equal(run.err, "");
    assert_string_equal(run.out, "ok\n");
  }
  setenv("SONDE_LUA_GC_STRESS", "1", 1);
  assert_string_equal(RUN_SONDE("run", "--compiler=off", script).out, "ok\n");
}

static process_result run_tiny_program(const char *mode, const char *text) {
  file_write("main.tiny", text);
  return RUN_SONDE("run", mode, "main.tiny");
}

Test(ffi, tiny_program_calls_c_functions) {
  FOR_EACH_MODE(mode) {
    process_result run = run_tiny_program(
        mode,
        "function compare(a, b) { return c_read(\"int\", a) - c_read(\"int\", b); }\n"
        "let memory = c_call(\"malloc\", \"pointer(size)\", 400);\n"
        "let i = 0;\n"
        "while i < 100 { c_write(\"int\", memory + 4 * i, 50 - i * 7 % 100); i = i + 1; }\n"
        "c_call(\"qsort\", \"void(pointer, size, size, int(pointer, pointer))\",\n"
        "       memory, 100, 4, &compare);\n"
        "print c_read(\"int\", memory) + \" \" + c_read(\"int\", memory + 396);\n"
        "let both = c_call(\"div\", \"{int, int}(int, int)\", 17, 5);\n"
        "c_call(\"snprintf\", \"int(pointer, size, string, ...)\", memory, 400, \"%d %s %d\",\n"
        "       c_field(both, 0), \"re\" + \"st\", c_field(both, 1));\n"
        "print c_call(\"strchr\", \"string(pointer, int)\", memory, 51);\n"
        "print c_call(\"sqrt\", \"double(double)\", 2) + \" \" + both;\n"
        "c_call(\"free\", \"void(pointer)\", memory);\n");
    assert_string_equal(run.err, "");
    assert_string_equal(run.out, "-49 50\n3 rest 2\n1.41421 record\n");
  }
}

Test(ffi, tiny_reports_number_of_invalid_argument) {
  static const char *const cases[][2] = {
      {"c_call(\"abs\", \"int(int)\", 3000000000);",
       "main.tiny:1: argument 3 of c_call: 3000000000 is out of range for int"},
      {"c_call(\"abs\", \"int(int)\");", "argument 3 of c_call: int expected, got no value"},
      {"c_call(\"abs\", \"int(\");", "argument 2 of c_call: type expected at character 5"},
      {"c_call();", "argument 1 of c_call: function name expected, got null"},
      {"c_read(\"int\", 0);", "argument 2 of c_read: non-null address expected, got 0"},
      {"c_field(c_call(\"div\", \"{int, int}(int, int)\", 1, 1), 2);",
       "field index 2 is out of range for a record of 2 fields"},
      {"print &later; function later() {}",
       "function 'later' must be defined before '&' refers to it"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
    process_result run = run_tiny_program("--compiler=off", cases[i][0]);
    cr_assert(run.status == 1);
    assert_contains(run.err, cases[i][1]);
  }
}

static int sum, completed_call_count;

static int sum_terms(int count, int (*term)(int)) {
  sum = 0;
  for (int i = 1; i <= count; i++) sum += term(i);
  completed_call_count++;
  return sum;
}

static host open_host_with_sum_terms(const sonde_language *language) {
  host self = host_open(language, nullptr);
  cr_assert(sonde_context_define(self.context, "sum_terms", "int(int, int(int))",
                                 (sonde_c_function *)sum_terms, nullptr) == SONDE_OK);
  return self;
}

// Runs the three `sources`, which call sum_terms. The callback in `sources[0]` squares its
// argument, the callback in `sources[1]` raises an error for the argument 3, and the callback in
// `sources[2]` exits for the argument 4.
static void check_host_function_callbacks(const sonde_language *language,
                                          const char *const *sources) {
  host self = open_host_with_sum_terms(language);
  cr_assert(host_run(&self, sources[0]) == SONDE_OK, "%s", sonde_error_message(&self.error));
  assert_string_equal(read_stream(self.out), "385\n");
  cr_assert(host_run(&self, sources[1]) == SONDE_GUEST_ERROR && sum == 1 + 2 &&
            completed_call_count == 2);
  cr_assert(host_run(&self, sources[2]) == SONDE_EXITED && sum == 1 + 2 + 3 &&
            completed_call_count == 3);
  cr_assert(sonde_as_integer(self.result) == 7);
  cr_assert(sonde_context_define(self.context, "f", "int", nullptr, nullptr) == SONDE_BAD_ARGUMENT);
  host_close(&self);
}

Test(ffi, c_function_returns_before_lua_callback_error_propagates) {
  check_host_function_callbacks(
      &sonde_lua,
      SONDE_STRINGS(
          "print(sum_terms(10, function(n) return n * n end))",
          "coroutine.wrap(sum_terms)(10, function(n) return assert(n ~= 3) and n end)",
          "pcall(sum_terms, 10, function(n) return n == 4 and os.exit(7, true) or n end)"));
}

Test(ffi, c_function_returns_before_tiny_callback_error_propagates) {
  check_host_function_callbacks(
      &sonde_tiny,
      SONDE_STRINGS("function f(n) { return n * n; } print sum_terms(10, &f);",
                    "function f(n) { return n + 0 / (n - 3); } sum_terms(10, &f);",
                    "function f(n) { if n == 4 { exit 7; } return n; } sum_terms(10, &f);"));
}

static int8_t return_sixth_argument(int8_t a, uint8_t b, int16_t c, uint32_t d, bool e, int f) {
  return (int8_t)(a == -1 && b == 255 && c == -300 && d == UINT32_MAX && e ? f : 0);
}

static long return_seventh_argument(long a, long b, long c, long d, long e, long f, long g) {
  return a + b + c + d + e + f == 21 ? g : 0;
}

// Up to six integer arguments are passed directly in registers; a call with seven uses libffi.
Test(ffi, preserves_integer_signs_in_register_and_stack_arguments) {
  host lua = host_open(&sonde_lua, nullptr);
  cr_assert(sonde_context_define(lua.context, "six", "i8(i8, u8, i16, u32, bool, int)",
                                 (sonde_c_function *)return_sixth_argument, nullptr) == SONDE_OK);
  cr_assert(sonde_context_define(lua.context, "seven",
                                 "long(long, long, long, long, long, long, long)",
                                 (sonde_c_function *)return_seventh_argument, nullptr) == SONDE_OK);
  cr_assert(
      host_run(&lua,
               "print(six(-1, 255, -300, 0xFFFFFFFF, true, -5), seven(1, 2, 3, 4, 5, 6, -7))") ==
      SONDE_OK);
  assert_string_equal(read_stream(lua.out), "-5\t-7\n");
  host_close(&lua);
}

static void expect_native_access_error(const sonde_language *language, const char *text) {
  host self = host_open(language, nullptr);
  cr_assert(host_run(&self, text) == SONDE_GUEST_ERROR);
  assert_contains(sonde_error_message(&self.error), "the host does not allow native libraries");
  host_close(&self);
}

Test(ffi, rejects_native_calls_unless_embedder_enables_them) {
  expect_native_access_error(&sonde_lua, "require 'sonde.ffi'");
  expect_native_access_error(&sonde_tiny, "c_call(\"abs\", \"int(int)\", 1);");
  expect_native_access_error(&sonde_tiny, "c_read(\"int\", 1);");
}
