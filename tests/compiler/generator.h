// Seeded random programs for differential tests. Each terminates, has deterministic output, and
// changes its value types and branch directions after its functions have been compiled.
#ifndef SONDE_TESTS_GENERATOR_H
#define SONDE_TESTS_GENERATOR_H

#include <sonde/filter.h>

// generate_lua_program and generate_tiny_program return source text that stays valid until the test
// ends. A generated Lua program prints the same output in any Lua 5.4, and runs its first argument,
// if any, as a shell command between its phases.
const char *generate_lua_program(unsigned seed);
const char *generate_tiny_program(unsigned seed);

// One nonterminal of a grammar. In a production, `$name` expands to a random production of that
// rule, `$digit` to 1 through 9, and `$callee` to the number of an earlier function.
typedef struct grammar_rule {
  const char *name;
  const char *const *productions;
  const char *const *recursive_productions; // not chosen at the depth limit; may be nullptr
} grammar_rule;

#define ONE_OF SONDE_STRINGS

// Expands `$prologue`, then `$function` four times, then `$main`. `$current` is the number of the
// function, from 1. `rules` ends with a rule that has no name.
const char *generate_program(const grammar_rule *rules, unsigned seed);

#endif
