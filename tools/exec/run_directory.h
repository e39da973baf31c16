// The temporary directory of one `sonde exec`. It contains the auditor's files (see <sonde/exec.h>)
// and the parts directories (see recording_parts.h).
//
// A process of the command may change its user id, so every user can write to the directory. Its
// name is random and its parent cannot be listed, so only a process that has inherited the
// command's environment can find it. The sticky bit prevents such a process from replacing an entry
// of another user with a symbolic link.
#ifndef SONDE_EXEC_RUN_DIRECTORY_H
#define SONDE_EXEC_RUN_DIRECTORY_H

#include <limits.h>
#include <sonde/base.h>
#include <stdio.h>

typedef struct sonde__run_directory {
  char parent_path[PATH_MAX];
  char path[PATH_MAX];
} sonde__run_directory;

// Creates the directory below TMPDIR.
sonde_status sonde__run_directory_create(sonde__run_directory *self, sonde_error *error);

void sonde__run_directory_remove(const sonde__run_directory *self);

// Opens the file `name` in the run's directory `directory_path`, as by fopen.
FILE *sonde__open_run_file(const char *directory_path, const char *name, const char *mode);

#endif
