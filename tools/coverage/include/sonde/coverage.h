// Exact statement, branch and function counts, for any language. List the tool in an engine's
// config, and enable it with --coverage. docs/coverage.md describes its options and reports.
#ifndef SONDE_COVERAGE_H
#define SONDE_COVERAGE_H

#include <sonde/recorder.h>

SONDE_BEGIN_C

extern const sonde_tool sonde_coverage;

SONDE_END_C

#endif
