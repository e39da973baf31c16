// Comparison with the reference implementation, lua5.4.
#ifndef SONDE_TESTS_REFERENCE_LUA_H
#define SONDE_TESTS_REFERENCE_LUA_H

#include "tests/support/support.h"

// Asserts that stdout, stderr and the exit status are equal, ignoring the program name in stderr.
void expect_same_result(process_result actual, process_result reference);

#endif
