// Limits on time, memory, steps, call depth and output, for any language. List the tool in an
// engine's config, and set its options. See docs/limits.md.
#ifndef SONDE_LIMITS_H
#define SONDE_LIMITS_H

#include <sonde/engine.h>

SONDE_BEGIN_C

extern const sonde_tool sonde_limits;

// A context's resource usage since its creation or last reset. `steps`, `depth` and `output` are
// counted only if the corresponding limit is set.
typedef struct sonde_usage {
  uint64_t nanoseconds; // wall-clock time with at least one thread in the context
  uint64_t memory;      // current bytes in excess of the initial usage
  uint64_t steps;
  uint64_t depth;  // an upper bound on the peak call depth, capped at the limit
  uint64_t output; // bytes written to standard output and standard error
} sonde_usage;

// The service SONDE_LIMITS_SERVICE; see sonde_service_find.
//
// Ownership: both functions borrow their arguments.
// Threads:   any.
// Errors:    SONDE_BAD_ARGUMENT if `context` does not belong to the engine; SONDE_NO_MEMORY.
typedef struct sonde_limits_service {
  sonde_status (*read)(struct sonde_limits_service *self, sonde_context *context, sonde_usage *out);
  // Resets the usage of `context` to zero, so that it can run another program.
  sonde_status (*reset)(struct sonde_limits_service *self, sonde_context *context);
} sonde_limits_service;

#define SONDE_LIMITS_SERVICE "limits"

SONDE_END_C

#endif
