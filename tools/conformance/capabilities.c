#include "capabilities.h"

// Mixes `number` into `self->digest`. Samples run on a single thread, so no locking is needed.

static void update_digest(sonde__capabilities *self, uint64_t number) {
  self->digest = (self->digest ^ number) * UINT64_C(0x100000001B3);
}

static bool record_variable(void *data, sonde_variable *variable) {
  ((sonde__capabilities *)data)->has_variable |= variable->scope != SONDE_SCOPE_GLOBAL;
  return false;
}

static void on_enter(void *data, const sonde_event *event) {
  sonde__capabilities *self = data;
  const sonde_site *site = event->site;
  const sonde_frame *caller = event->frame->caller;
  update_digest(self, (uint64_t)site->section.start << 32 | site->section.length);
  self->tags |= site->tags;
  self->has_name |= sonde_root_name(site->root) != nullptr;
  self->has_unlocated_caller |= caller && caller->root && !caller->site;
  if (!self->has_variable && (site->tags & SONDE_TAG_STATEMENT)) {
    sonde_frame_visit_variables(event->frame, site->node, record_variable, self);
  }
}

static void on_branch(void *data, const sonde_event *, bool direction) {
  update_digest(data, direction);
  ((sonde__capabilities *)data)->has_branch = true;
}

static void on_raise(void *data, const sonde_event *, sonde_value, bool) {
  ((sonde__capabilities *)data)->has_raise = true;
}

static void on_allocated(void *data, const sonde_event *, const sonde_allocation *) {
  ((sonde__capabilities *)data)->has_allocation = true;
}

sonde_status sonde__capabilities_attach(sonde__capabilities *self, sonde_engine *engine,
                                        sonde_error *error) {
  sonde_instrumenter *instrumenter = sonde_engine_instrumenter(engine);
  sonde_listener nodes = {.on_enter = on_enter, .on_branch = on_branch, .data = self};
  sonde_raise_listener raises = {.on_raise = on_raise, .data = self};
  sonde_allocation_listener allocations = {.on_allocated = on_allocated, .data = self};
  self->digest = 0;
  self->has_raise = false;
  sonde_status status = sonde_attach_listener(instrumenter, nullptr, &nodes, nullptr, error);
  if (status == SONDE_OK) {
    status = sonde_attach_raise_listener(instrumenter, nullptr, &raises, nullptr, error);
  }
  if (status != SONDE_OK) return status;
  return sonde_attach_allocation_listener(instrumenter, nullptr, &allocations, nullptr, error);
}

typedef enum client { COVERAGE, PROFILERS, ALLOCATIONS, LIMITS, DEBUGGER, COMPILER } client;

static const char *const client_names[] = {"coverage", "profile and trace",    "allocations",
                                           "limits",   "debugger and scripts", "compiler"};

typedef struct tool_requirement {
  client client;
  bool is_satisfied;
  const char *diagnostic;
} tool_requirement;

size_t sonde__capabilities_report(const sonde__capabilities *self, const sonde_language *language,
                                  FILE *out) {
  const tool_requirement requirements[] = {
      {COVERAGE, self->tags & SONDE_TAG_STATEMENT,
       "no statement was executed: set SONDE_TAG_STATEMENT and a section on statement nodes"},
      {COVERAGE, self->tags & SONDE_TAG_ROOT,
       "functions are not counted: set SONDE_TAG_ROOT and a section on each root's body"},
      {COVERAGE, self->has_branch,
       "branches are not counted: call sonde_branch in a kind that has SONDE_TAG_BRANCH"},
      {PROFILERS, self->has_name, "no function has a name: set sonde_root_info.name"},
      {PROFILERS, !self->has_unlocated_caller,
       "a caller frame has no source location: call sonde_frame_set_current_node before "
       "sonde_call"},
      {PROFILERS, language->name_native,
       "native functions are omitted from stacks: set name_native"},
      {ALLOCATIONS, self->has_allocation,
       "no allocation was reported: call sonde_report_allocating and sonde_report_allocated"},
      {LIMITS, self->has_reservation,
       "--limit.memory has no effect: call sonde_reserve_memory and sonde_release_memory"},
      {DEBUGGER, self->has_variable,
       language->visit_variables
           ? "no variable was listed: a sample must run a statement with a local variable in scope"
           : "no variable was listed: set visit_variables"},
      {DEBUGGER, language->describe, "values have no types or members: set describe"},
      {DEBUGGER, language->evaluate, "conditions and watches are unavailable: set evaluate"},
      {DEBUGGER, language->raise_error, "a tool error terminates the program: set raise_error"},
      {DEBUGGER, self->tags & SONDE_TAG_ROOT_BODY,
       "no site follows the function prologue: set SONDE_TAG_ROOT_BODY on the function body"},
      {DEBUGGER, !self->has_unreported_error,
       "an error reached the host unreported: create each new error with sonde_raise"},
      {COMPILER, language->module && language->module->size > 0,
       "the language has no bitcode: build the nodes with sonde_add_nodes and LLVM, and set "
       "module"},
      {COMPILER, self->has_compiled_code,
       "nothing was compiled: a sample must repeat a call or a loop"},
  };
  size_t count = sizeof requirements / sizeof requirements[0], gaps = 0;
  for (client current = COVERAGE; current <= COMPILER; current++) {
    size_t previous_gaps = gaps;
    for (const tool_requirement *requirement = requirements; requirement < requirements + count;
         requirement++) {
      if (requirement->client != current || requirement->is_satisfied) continue;
      fprintf(out, "%s: %s\n", client_names[current], requirement->diagnostic);
      gaps++;
    }
    if (gaps == previous_gaps) fprintf(out, "%s: ok\n", client_names[current]);
  }
  return gaps;
}
