// `sonde merge`: sums the JSON reports of several runs into one report, in any format.
#ifndef SONDE_MERGE_H
#define SONDE_MERGE_H

#include <sonde/base.h>
#include <stdio.h>

// Merges the null-terminated `inputs` into the file `output`. If `output` is "", writes a summary
// to `out`. Fails with SONDE_BAD_ARGUMENT or SONDE_IO_ERROR if an input is unreadable or
// incompatible.
sonde_status sonde__merge_reports(const char *output, const char *const *inputs, FILE *out,
                                  FILE *diagnostics, sonde_error *error);

#endif
