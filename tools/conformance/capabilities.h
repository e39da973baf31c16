// Records the capabilities that a language exhibits, and reports the unmet tool requirements.
#ifndef SONDE_CONFORMANCE_CAPABILITIES_H
#define SONDE_CONFORMANCE_CAPABILITIES_H

#include <sonde/tool.h>

typedef struct sonde__capabilities {
  sonde_tags tags; // the union of the tags of executed nodes
  bool has_branch, has_name, has_variable, has_allocation, has_reservation, has_compiled_code;
  bool has_unlocated_caller, has_unreported_error;

  // The fields below are reset for each run.
  uint64_t digest; // a hash of the event sequence
  bool has_raise;
} sonde__capabilities;

// Attaches node, raise and allocation listeners that update `self`.
sonde_status sonde__capabilities_attach(sonde__capabilities *self, sonde_engine *engine,
                                        sonde_error *error);

// Writes one line per unmet requirement (a gap), or "ok" for a tool that has none. Returns the
// number of gaps.
size_t sonde__capabilities_report(const sonde__capabilities *self, const sonde_language *language,
                                  FILE *out);

#endif
