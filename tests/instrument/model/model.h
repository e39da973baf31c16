// A model-based test. A seed determines a script of loads, runs, attaches, disposes, replacements
// and unloads, some of them inside listeners. reference.c generates the script and computes the
// expected events with a naive interpreter. replay.c executes the script on a real engine. The two
// event logs must be equal.
#ifndef SONDE_TESTS_MODEL_H
#define SONDE_TESTS_MODEL_H

#include "tests/support/fixture.h"

static constexpr int ROOT_COUNT = 4;
static constexpr int MAX_BINDINGS = 256;
static constexpr int MAX_STEPS = 2048;

typedef enum binding_kind { LISTENER, FACTORY, COUNTER, SECTIONS, BINDING_KIND_COUNT } binding_kind;

// A filter specification. A zeroed range is omitted from the filter.
typedef struct criteria {
  sonde_tags tags, without_tags;
  sonde_range lines, first_lines, without_lines, offsets, last_columns;
  int root; // the index of the root whose source is included, or ROOT_COUNT for all
} criteria;

typedef enum operation { LOAD, UNLOAD, RUN, ATTACH, DISPOSE, REPLACE, SWITCH_OFF, REARM } operation;

typedef struct step {
  int event; // the number of the enter or exit event that performs the step, or 0 outside a run
  operation operation;
  int target_index; // the index of a root or a binding, depending on `operation`
  const char *text, *name;
  uint32_t offset;
  bool direction;
  binding_kind kind;
  criteria criteria;
} step;

typedef struct script {
  step steps[MAX_STEPS];
  int count;
} script;

// model_generate_script builds the script for `seed` and writes the expected events to the
// fixture's event log. model_replay_script executes `plan` and writes the actual events to that
// log.
void model_generate_script(script *out, uint64_t seed);
void model_replay_script(const script *plan);

#endif
