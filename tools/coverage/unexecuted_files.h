// Files that match --coverage.include but that the program never loaded.
#ifndef SONDE_COVERAGE_UNEXECUTED_FILES_H
#define SONDE_COVERAGE_UNEXECUTED_FILES_H

#include "recording.h"

// Parses each included file that was never loaded, in a new context and without running it, so that
// the coverage bindings receive its sites. A file that fails to parse is skipped with a warning.
// The caller must not hold `recording->lock`.
void sonde__coverage_parse_unexecuted_files(sonde__recording *recording);

#endif
