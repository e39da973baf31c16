// Helpers shared by the tool tests.
#ifndef SONDE_TESTS_TOOLS_SUPPORT_H
#define SONDE_TESTS_TOOLS_SUPPORT_H

#include "tests/support/fixture.h"
#include <sonde/recorder.h>

// Asserts that the exit status is 0, and returns `result`.
process_result assert_success(process_result result);

// find_recorder returns the recorder service of `tool` in the fixture's engine. get_report returns
// the recorder's current report in `format`.
sonde_recorder *find_recorder(const char *tool);
const char *get_report(sonde_recorder *recorder, const char *format);

// Loads the HTML file `page` in headless Chromium without network access, runs the JavaScript
// `function_body`, and returns its result as a string.
const char *evaluate_script_in_browser(const char *page, const char *function_body);

#endif
