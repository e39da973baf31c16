// Criterion's entry point, plus `--list-names`, from which CTest registers each test separately.
#include <criterion/criterion.h>
#include <criterion/internal/ordered-set.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_suite_test_names(const struct criterion_suite_set *suite) {
  if (!suite->tests) return;
  FOREACH_SET(const struct criterion_test *test, suite->tests) {
    printf("%s/%s\n", test->category, test->name);
  }
}

int main(int argc, char **argv) {
  struct criterion_test_set *tests = criterion_initialize();
  bool succeeded = true;
  if (argc == 2 && strcmp(argv[1], "--list-names") == 0) {
    FOREACH_SET(const struct criterion_suite_set *suite, tests->suites) {
      print_suite_test_names(suite);
    }
  } else if (criterion_handle_args(argc, argv, true)) {
    succeeded = criterion_run_all_tests(tests);
  }
  criterion_finalize(tests);
  return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
