// Workarounds for two programs that glibc's loader cannot start with any auditor. Both execute the
// program again before any of its code has run.
#ifndef SONDE_LUA_AUDIT_RESTART_H
#define SONDE_LUA_AUDIT_RESTART_H

// Call for each object that is loaded at start-up, with a descriptor of its file.
//
// With an auditor, the loader sizes static thread-local storage before it loads the libraries, and
// fails if theirs exceeds a small surplus. ThreadSanitizer's and jemalloc's do. If necessary, this
// function restarts the program with a sufficient surplus.
void reserve_thread_storage(long fd, char **environment);

// Removes the setting of reserve_thread_storage from `environment`, so that children do not inherit
// it. Call before the loader loads a library.
void hide_thread_storage_setting(char **environment);

// Restarts the program without auditors if it is the C library, which prints its version when it is
// executed. An assertion of the loader fails for it otherwise.
void restart_if_c_library(const char *path, char **environment);

#endif
