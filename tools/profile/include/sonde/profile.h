// The sampling profiler, the tracer and the allocation profiler, for any language. List them in an
// engine's config, and enable them with --profile, --trace and --allocations. docs/profiling.md
// describes their options and reports.
#ifndef SONDE_PROFILE_H
#define SONDE_PROFILE_H

#include <sonde/recorder.h>

SONDE_BEGIN_C

extern const sonde_tool sonde_profile, sonde_trace, sonde_allocations;

SONDE_END_C

#endif
