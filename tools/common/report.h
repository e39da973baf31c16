// Report files. The output path is validated before the program starts, so that an unwritable path
// fails before the run instead of after it. The report is written after the program ends and
// replaces the old file atomically.
#ifndef SONDE_TOOLS_REPORT_H
#define SONDE_TOOLS_REPORT_H

#include <sonde/base.h>
#include <stdio.h>

// Expands `name`, in which %p is the process id and %% is %, to an absolute path, and checks that
// the path is writable. A relative `name` is resolved against `directory`. The caller frees
// `*path`, even on failure.
sonde_status sonde__report_prepare_path(const char *name, const char *directory, char **path,
                                        sonde_error *error);

// Returns true if `name` contains %p, which expands to the process id.
bool sonde__report_has_process_id(const char *name);

// Atomically replaces the file at `path`, from sonde__report_prepare_path, with the output of
// `write`, which returns false on allocation failure. On failure the old file is preserved. The new
// file has the owner and mode of the old file or, if there is none, of the file at `template_path`.
sonde_status sonde__report_replace_file(const char *path, const char *template_path,
                                        bool (*write)(void *data, FILE *out), void *data,
                                        sonde_error *error);

// Writes the guest string `text` with control characters and `delimiter` escaped as \xNN, so that
// it cannot terminate a record or inject terminal escape sequences.
void sonde__write_escaped(const char *text, char delimiter, FILE *out);

#endif
