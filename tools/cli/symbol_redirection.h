// Run-time interposition on the functions of shared libraries. Unlike an exported definition, it
// does not depend on the position of this code in the symbol lookup scope, and has no effect on the
// process until it is requested.
#ifndef SONDE_CLI_SYMBOL_REDIRECTION_H
#define SONDE_CLI_SYMBOL_REDIRECTION_H

// A list of redirections is terminated by {}.
typedef struct sonde__redirection {
  const char *name;
  void *wrapper;
  void **original; // receives the address that `name` resolved to, or nullptr if it is undefined
} sonde__redirection;

// Makes every dynamic reference to each function in `redirections`, or to one of its aliases,
// resolve to its wrapper, also in objects that are loaded later. Call it at most once for a
// function. A reference is left unchanged if the kernel refuses to make its page writable.
void sonde__redirect_symbols(const sonde__redirection *redirections);

#endif
