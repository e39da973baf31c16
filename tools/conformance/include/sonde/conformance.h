// The conformance check for interpreter authors: tests a language with every tool, and reports
// missing capabilities.
#ifndef SONDE_CONFORMANCE_H
#define SONDE_CONFORMANCE_H

#include <sonde/language.h>

SONDE_BEGIN_C

typedef struct sonde_conformance {
  size_t faults; // runs that violated an invariant, or whose output depended on the tier or a tool
  size_t gaps;   // tool requirements that no sample satisfied
} sonde_conformance;

// Runs each sample program in `paths` under --instrument.verify, interpreted and compiled,
// uninstrumented and with each tool. Writes each fault to `out`, followed by each tool's unmet
// requirements. The samples must terminate, produce deterministic output, and together use every
// feature of the language. Their standard input is empty.
//
// Ownership: borrows all arguments. `paths` is null-terminated.
// Threads:   any.
// Errors:    SONDE_IO_ERROR if a sample cannot be read, SONDE_SYNTAX_ERROR if a sample does not
//            parse, SONDE_NO_MEMORY, and any error from initializing the language. Faults and gaps
//            are not errors.
sonde_status sonde_check_language(const sonde_language *language, const char *const *paths,
                                  FILE *out, sonde_conformance *result, sonde_error *error);

SONDE_END_C

#endif
