// Tests tiny's semantics in every compiler mode.
#include "tests/support/support.h"
#include <sonde/tiny.h>

static void expect_output(const char *text, const char *output) {
  FOR_EACH_MODE(mode) {
    host tiny = host_open(&sonde_tiny, SONDE_STRINGS(mode));
    sonde_status status = host_run(&tiny, text);
    cr_assert(status == SONDE_OK, "%s: %s", mode, sonde_error_message(&tiny.error));
    assert_string_equal(read_stream(tiny.out), output);
    assert_string_equal(read_stream(tiny.err), "");
    host_close(&tiny);
  }
}

static void expect_failure(const char *text, sonde_status expected, const char *message) {
  FOR_EACH_MODE(mode) {
    host tiny = host_open(&sonde_tiny, SONDE_STRINGS(mode));
    cr_assert(host_run(&tiny, text) == expected, "%s: %.200s", mode, text);
    assert_string_equal(sonde_error_message(&tiny.error), message);
    if (expected == SONDE_SYNTAX_ERROR) assert_string_equal(read_stream(tiny.out), "");
    host_close(&tiny);
  }
}

static void expect_error(const char *text, const char *message) {
  expect_failure(text, SONDE_GUEST_ERROR, message);
}

static void expect_syntax_error(const char *text, const char *message) {
  expect_failure(text, SONDE_SYNTAX_ERROR, message);
}

Test(tiny, empty_program_prints_nothing) {
  expect_output("", "");
  expect_output("# only a comment", "");
}

Test(tiny, operators_follow_precedence_and_left_associativity) {
  expect_output("print 1 + 2 * 3; print (1 + 2) * 3; print 10 - 3 - 2; print 100 / 10 / 5;"
                "print -2 * -3; print 1 + 1 == 2;",
                "7\n9\n5\n2\n6\n1\n");
}

Test(tiny, division_rounds_towards_zero) {
  expect_output("print -7 / 2; print -7 % 2; print (-9223372036854775807 - 1) % -1;",
                "-3\n-1\n0\n");
}

Test(tiny, comparisons_return_one_or_zero) {
  expect_output("function all(a, b) {"
                "  print \"\" + (a == b) + (a != b) + (a < b) + (a <= b) + (a > b) + (a >= b);"
                "}"
                "all(1, 2); all(2, 2); all(3, 2);",
                "011100\n100101\n010011\n");
}

Test(tiny, strings_concatenate_and_compare_by_content) {
  expect_output("print \"a\" + 1 + \"é # b\"; print \"a\" + \"b\" == \"ab\"; print \"1\" == 1;"
                "print \"a\" != \"b\"; print \"\";",
                "a1é # b\n1\n0\n1\n\n");
}

Test(tiny, only_zero_and_null_are_false) {
  expect_output("function nothing() {}"
                "function show(x) { if x { print \"yes\"; } else { print \"no \" + x; } }"
                "show(0); show(nothing()); show(-1); show(\"\");",
                "no 0\nno null\nyes\nyes\n");
}

Test(tiny, else_if_executes_first_true_branch) {
  expect_output("let i = 0;"
                "while i < 3 {"
                "  if i == 0 { print \"a\"; } else if i < 2 { print \"b\"; } else { print \"c\"; }"
                "  i = i + 1;"
                "}",
                "a\nb\nc\n");
}

Test(tiny, block_variables_shadow_until_end_of_scope) {
  expect_output("let x = 1; if 1 { let x = x + 1; print x; } print x;", "2\n1\n");
  expect_syntax_error("if 1 { let y = 1; }\nprint y;", "test:2: unknown variable 'y'");
}

Test(tiny, function_cannot_access_top_level_variables) {
  expect_syntax_error("let x = 1;\nfunction f() { return x; }", "test:2: unknown variable 'x'");
}

Test(tiny, functions_call_each_other_in_any_order) {
  expect_output("print is_even(1001);"
                "function is_even(n) { if n == 0 { return 1; } return is_odd(n - 1); }"
                "function is_odd(n) { if n == 0 { return 0; } return is_even(n - 1); }",
                "0\n");
}

Test(tiny, nested_calls_preserve_earlier_arguments) {
  expect_output(
      "function digits(a, b, c) { let ab = a * 10 + b; return ab * 10 + c; }"
      "let i = 0; let sum = 0;"
      "while i < 1000 { sum = sum + digits(1, digits(0, 0, 2), digits(0, 0, 3)); i = i + 1; }"
      "print sum;",
      "123000\n");
}

Test(tiny, return_exits_nested_loops) {
  expect_output("function f() { while 1 { while 1 { return 7; } } } print f();", "7\n");
}

Test(tiny, compiled_recursion_matches_expected_result) {
  expect_output("function fib(n) { if n < 2 { return n; } return fib(n - 1) + fib(n - 2); }"
                "print fib(24);",
                "46368\n");
}

Test(tiny, hot_code_handles_unprofiled_operand_type) {
  expect_output(
      "function add(a, b) { return a + b; }"
      "let i = 0; let sum = 0;"
      "while i < 100000 { if i == 99998 { sum = \"\" + sum; } sum = add(sum, 1); i = i + 1; }"
      "print sum;",
      "9999811\n");
}

Test(tiny, hot_code_raises_error_on_overflow) {
  expect_error("let n = 9223372036854675807;\nwhile 1 {\n  n = n + 1;\n}",
               "test:3: integer overflow");
}

Test(tiny, overflow_and_division_by_zero_raise_errors) {
  expect_error("print 1 / 0;", "test:1: division by zero");
  expect_error("print 1 % 0;", "test:1: division by zero");
  expect_error("print 4294967296 * 4294967296;", "test:1: integer overflow");
  expect_error("print (-9223372036854775807 - 1) / -1;", "test:1: integer overflow");
  expect_error("print -(-9223372036854775807 - 1);", "test:1: integer overflow");
}

Test(tiny, invalid_integer_operand_raises_error) {
  expect_error("\nprint \"2\" * 2;", "test:2: operands must be integers, got string and integer");
  expect_error("exit \"now\";", "test:1: exit status must be an integer from 0 to 255, got string");
  expect_error("exit -1;", "test:1: exit status must be an integer from 0 to 255, got -1");
}

Test(tiny, exceeding_string_memory_limit_raises_error) {
  expect_error("let s = \"x\";\nwhile 1 { s = s + s; }",
               "test:2: out of memory: total string size exceeds 64 MiB");
}

Test(tiny, error_line_is_independent_of_line_ending) {
  for (const char *const *end = SONDE_STRINGS("\n", "\r\n", "\r"); *end; end++) {
    expect_error(format_string("# one%slet x = 0;%s%sprint 1 / x;", *end, *end, *end),
                 "test:4: division by zero");
  }
}

Test(tiny, syntax_error_reports_line_and_cause_before_execution) {
  expect_syntax_error("print 1;\nprint 2\nprint 3;", "test:3: expected ';' before 'print'");
  expect_syntax_error("while 1 {\n  print 1;\n\n", "test:2: expected '}' at end of input");
  expect_syntax_error("print \"abc;\nprint 1;", "test:1: unterminated string literal");
  expect_syntax_error("let if = 1;", "test:1: expected a name before 'if'");
  expect_syntax_error("print €;", "test:1: expected an expression before '€'");
  expect_syntax_error("print 12ab;", "test:1: expected an expression before '12ab'");
  expect_syntax_error("print 9223372036854775808;",
                      "test:1: integer literal 9223372036854775808 does not fit in 64 bits");
  expect_syntax_error("if 1 { function f() {} }", "test:1: expected a statement before 'function'");
}

Test(tiny, validates_calls_at_parse_time) {
  expect_syntax_error("print 1;\nf();", "test:2: unknown function 'f'");
  expect_syntax_error("function f(a) {}\nf(1, 2);",
                      "test:2: the argument count of 'f' is 2 here, but 1 on line 1");
  expect_syntax_error("function f() {}\nfunction f() {}", "test:2: 'f' is already defined");
}

Test(tiny, rejects_deep_nesting_without_parser_stack_overflow) {
  for (const char *const *part = SONDE_STRINGS("(", "-", "1 + ", "f("); *part; part++) {
    expect_syntax_error(format_string("print %s1;", repeat_string(*part, 100000)),
                        "test:1: syntax tree depth exceeds 200");
  }
  expect_syntax_error(repeat_string("if 1 {", 100000), "test:1: syntax tree depth exceeds 200");
  expect_syntax_error(repeat_string("let x = 1;", 201),
                      "test:1: cannot declare 'x': more than 200 variables in scope");
  expect_output(format_string("%sprint 1;%s", repeat_string("if 1 {", 60), repeat_string("}", 60)),
                "1\n");
}

Test(tiny, every_program_prefix_parses_or_reports_syntax_error) {
  const char *text =
      "function f(a, b) { while a < b { a = a + 1; } return -a; }\n"
      "let s = \"x\"; if f(1, (2)) { print s; } else if 0 { exit 1; } else { f(0, 0); }";
  host tiny = host_open(&sonde_tiny, nullptr);
  for (int length = 0; text[length]; length++) {
    sonde_status status = host_run(&tiny, format_string("%.*s", length, text));
    cr_assert(status == SONDE_OK || status == SONDE_SYNTAX_ERROR, "prefix length %d", length);
  }
  cr_assert(host_run(&tiny, text) == SONDE_OK);
  host_close(&tiny);
}

Test(tiny, deep_recursion_succeeds_and_infinite_recursion_raises_error) {
  expect_output("function depth(n) { if n == 0 { return 0; } return 1 + depth(n - 1); }"
                "print depth(150000);",
                "150000\n");
  expect_error("function f(n) {\n  return 1 + f(n);\n}\nf(0);", "test:2: stack overflow");
}
