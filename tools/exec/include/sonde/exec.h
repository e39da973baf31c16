// The interface between `sonde exec` and the library that substitutes Sonde's implementation of a
// language for the stock one.
//
// That library is an auditor of the dynamic loader; see rtld-audit(7). `sonde exec` adds
// DIRECTORY/audit-${PLATFORM}.so to LD_AUDIT and appends DIRECTORY/bin to PATH, where DIRECTORY is
// the library directory of the sonde_exec_config.
#ifndef SONDE_EXEC_H
#define SONDE_EXEC_H

// The environment variable that contains the absolute path of the library directory.
#define SONDE_EXEC_LIBRARY_VARIABLE "SONDE_EXEC_LIBRARIES"

// The environment variable that contains the absolute path of the run's temporary directory, which
// is deleted when the command ends. The auditor may create any file in its subdirectory
// SONDE_EXEC_AUDIT_DIRECTORY.
#define SONDE_EXEC_RUN_VARIABLE "SONDE_RUN"
#define SONDE_EXEC_AUDIT_DIRECTORY "audit"

// The auditor creates this file in the run's directory when a process uses Sonde's implementation.
#define SONDE_EXEC_MEASURED_FILE "measured"

// The auditor appends a null-terminated description to this existing file in the run's directory
// for each implementation that it cannot substitute. Duplicates are printed once.
#define SONDE_EXEC_UNMEASURED_FILE "unmeasured"

typedef struct sonde_exec_config {
  const char *runtime_name; // the name of the substituted implementation in messages
  // The null-terminated candidates for the library directory, relative to the directory of the
  // executable. The first that contains a `bin` directory is selected.
  const char *const *library_directories;
} sonde_exec_config;

#endif
