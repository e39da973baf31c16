// Expands a grammar into a random program.
#include "tests/compiler/generator.h"
#include "tests/support/support.h"
#include <stdlib.h>

constexpr int FUNCTION_COUNT = 4;
constexpr int MAX_DEPTH = 4;

typedef struct generator {
  const grammar_rule *rules;
  unsigned random_state;
  int function_number;
  FILE *out;
} generator;

static int get_random_integer(generator *self, int limit) {
  return limit > 0 ? rand_r(&self->random_state) / 16 % limit : 0;
}

static int count_productions(const char *const *productions) {
  int count = 0;
  while (productions && productions[count]) count++;
  return count;
}

static const char *choose_production(generator *self, const char *name, int depth) {
  const grammar_rule *rule = self->rules;
  while (rule->name && strcmp(rule->name, name) != 0) rule++;
  if (!rule->name) cr_assert_fail("the grammar has no rule \"%s\"", name);
  int base_count = count_productions(rule->productions);
  int recursive_count = depth > 0 ? count_productions(rule->recursive_productions) : 0;
  int index = get_random_integer(self, base_count + recursive_count);
  return index < base_count ? rule->productions[index]
                            : rule->recursive_productions[index - base_count];
}

static void expand_production(generator *self, const char *production, int depth);

static void expand_nonterminal(generator *self, const char *name, int depth) {
  if (strcmp(name, "digit") == 0) {
    fprintf(self->out, "%d", 1 + get_random_integer(self, 9));
  } else if (strcmp(name, "callee") == 0) {
    fprintf(self->out, "%d", get_random_integer(self, self->function_number));
  } else if (strcmp(name, "current") == 0) {
    fprintf(self->out, "%d", self->function_number);
  } else {
    expand_production(self, choose_production(self, name, depth), depth - 1);
  }
}

static void expand_production(generator *self, const char *production, int depth) {
  while (*production) {
    if (*production != '$') {
      fputc(*production++, self->out);
      continue;
    }
    char name[32];
    int length = (int)strspn(production + 1, "abcdefghijklmnopqrstuvwxyz_");
    (void)snprintf(name, sizeof name, "%.*s", length, production + 1);
    expand_nonterminal(self, name, depth);
    production += 1 + length;
  }
}

const char *generate_program(const grammar_rule *rules, unsigned seed) {
  generator self = {.rules = rules, .random_state = seed * 2654435761U, .out = tmpfile()};
  cr_assert(self.out);
  expand_nonterminal(&self, "prologue", 1);
  for (self.function_number = 1; self.function_number <= FUNCTION_COUNT; self.function_number++) {
    expand_nonterminal(&self, "function", MAX_DEPTH);
  }
  expand_nonterminal(&self, "main", 1);
  const char *text = read_stream(self.out);
  (void)fclose(self.out);
  return text;
}
