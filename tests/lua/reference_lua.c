#include "tests/lua/reference_lua.h"

static const char *remove_prefix(const char *string, const char *prefix) {
  const char *found = strstr(string, prefix);
  return found ? format_string("%.*s%s", (int)(found - string), string, found + strlen(prefix))
               : string;
}

void expect_same_result(process_result actual, process_result reference) {
  assert_string_equal(remove_prefix(actual.err, "sonde: "),
                      remove_prefix(reference.err, "lua5.4: "));
  assert_string_equal(actual.out, reference.out);
  cr_assert(actual.status == reference.status, "exit status %d, expected %d", actual.status,
            reference.status);
}
