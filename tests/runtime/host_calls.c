// Tests calls from the host to guest functions by name.
#include "tests/support/fixture.h"
#include <sonde/ffi.h>

#define CALL_GUEST(name, ...)                             \
  call_guest_function(name, (sonde_value[]){__VA_ARGS__}, \
                      sizeof((sonde_value[]){__VA_ARGS__}) / sizeof(sonde_value))

static sonde_status call_guest_function(const char *name, const sonde_value *arguments,
                                        size_t count) {
  return sonde_context_call(fixture.context, name, arguments, count, &fixture.result,
                            &fixture.error);
}

static const char *get_call_error(void) {
  return sonde_error_message(&fixture.error);
}

// Calls the guest functions label(text, n), divide(a, b) and quit(status), which must already be
// defined. `division_error` is the expected message for a division by zero.
static void check_guest_calls(const char *division_error) {
  for (int i = 0; i < WARMUP_RUN_COUNT; i++) {
    assert_ok(CALL_GUEST("label", sonde_text("pears"), sonde_integer(i)));
    assert_ok(CALL_GUEST("label", fixture.result, sonde_integer(7)));
    assert_string_equal(format_value(fixture.result), format_string("pears:%d:7", i));
  }
  cr_assert_eq(CALL_GUEST("divide", sonde_integer(1), sonde_integer(0)), SONDE_GUEST_ERROR);
  assert_string_equal(get_call_error(), division_error);
  cr_assert_eq(CALL_GUEST("quit", sonde_integer(3)), SONDE_EXITED);
  cr_assert_eq(sonde_as_integer(fixture.result), 3);

  cr_assert_eq(call_guest_function("labe", nullptr, 0), SONDE_BAD_ARGUMENT);
  assert_string_equal(get_call_error(), "global 'labe' is not a function");
  sonde_value arguments[SONDE_MAX_C_MEMBERS + 1] = {sonde_integer(12), sonde_integer(4)};
  cr_assert_eq(call_guest_function("divide", arguments, SONDE_MAX_C_MEMBERS + 1),
               SONDE_BAD_ARGUMENT);
  assert_ok(call_guest_function("divide", arguments, SONDE_MAX_C_MEMBERS));
  cr_assert_eq(sonde_as_integer(fixture.result), 3);
}

TINY_TEST(host_calls, calls_latest_definition_of_tiny_function) {
  load_program("function label(text, n) { return 0; }");
  load_program("function label(text, n) { return text + \":\" + n; }\n"
               "function divide(a, b) { return a / b; }\n"
               "function quit(status) { exit status; }");
  check_guest_calls("test:2: division by zero");
}

LUA_TEST(host_calls, calls_lua_global_functions) {
  assert_ok(run_program(
      load_program("function label(text, n) collectgarbage() return text .. ':' .. n, 0 end\n"
                   "function divide(a, b) return a // b end\n"
                   "function trace() return debug.traceback() end\n"
                   "quit = os.exit")));
  check_guest_calls("test:2: attempt to divide by zero");

  assert_ok(CALL_GUEST("type", sonde_text(nullptr)));
  assert_string_equal(format_value(fixture.result), "nil");
  assert_ok(call_guest_function("trace", nullptr, 0));
  assert_string_equal(format_value(fixture.result),
                      "stack traceback:\n\ttest:3: in function 'trace'");
  cr_assert_eq(CALL_GUEST("error", sonde_text("plain")), SONDE_GUEST_ERROR);
  assert_string_equal(get_call_error(), "plain");
  cr_assert_eq(call_guest_function("_VERSION", nullptr, 0), SONDE_BAD_ARGUMENT);
}

TOY_TEST(host_calls, rejects_call_if_language_has_no_marshaller) {
  cr_assert_eq(call_guest_function("r", nullptr, 0), SONDE_BAD_ARGUMENT);
  assert_string_equal(get_call_error(), "toy has no marshaller for calls to and from C");
}
