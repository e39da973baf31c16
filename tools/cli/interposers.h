// Wrappers of C library functions. They finalize the tools before a call that runs no exit
// handlers, and hide the signal handler that replaces SIG_DFL; see exit_hooks.h.
#ifndef SONDE_CLI_INTERPOSERS_H
#define SONDE_CLI_INTERPOSERS_H

// Redirects the calls of the whole process to the wrappers. Subsequent calls have no effect.
void sonde__install_interposers(void);

#endif
