#include "compiler/snapshot.h"
#include "compiler/channel.h"

// Recompilation number MAX_RECOMPILATIONS disables speculation, so its code includes the cases that
// were never profiled.
constexpr uint32_t MAX_RECOMPILATIONS = 10;

struct sonde_snapshot {
  sonde__code *code;
  sonde_root *root; // the root being traversed
  sonde__module_set *modules;
  FILE *out;
  bool saves_profiles;
  bool has_failed;
};

bool sonde_snapshot_add(sonde_snapshot *snapshot, const void *bytes, size_t size) {
  sonde__write_message(snapshot->out, SONDE__MESSAGE_REGION, (uintptr_t)bytes, bytes, size);
  return !ferror(snapshot->out);
}

bool sonde_snapshot_add_release_callback(sonde_snapshot *snapshot, void (*release)(void *data),
                                         void *data) {
  bool succeeded = sonde__code_add_release_callback(snapshot->code, release, data);
  snapshot->has_failed |= !succeeded;
  return succeeded;
}

void sonde_snapshot_add_module(sonde_snapshot *snapshot, const sonde_module *module) {
  sonde__module_set *modules = snapshot->modules;
  if (!module || module->size == 0 || modules->count == sizeof modules->items / sizeof(void *))
    return;
  for (size_t i = 0; i < modules->count; i++) {
    if (modules->items[i] == module) return;
  }
  modules->items[modules->count++] = module;
}

// Writes `size` bytes at `bytes` as a SONDE__MESSAGE_REGION. Uses atomic word loads, because other
// threads may be updating profiles and counters.
static void write_region_atomically(const sonde_snapshot *self, const void *bytes, size_t size) {
  typedef uintptr_t __attribute__((may_alias)) word;
  sonde__write_message_header(self->out, SONDE__MESSAGE_REGION, (uintptr_t)bytes, size);
  word batch[128];
  for (size_t offset = 0; offset < size;) {
    size_t count = 0;
    for (; count < sizeof batch / sizeof(word) && offset < size; offset += sizeof(word)) {
      // Relaxed loads are sufficient: fields written without the tree lock are heuristics that
      // publish no data.
      batch[count++] =
          __atomic_load_n((const word *)((const char *)bytes + offset), __ATOMIC_RELAXED);
    }
    fwrite(batch, sizeof(word), count, self->out);
  }
}

static bool prepare_node(void *data, sonde_child *slot) {
  sonde_snapshot *self = data;
  sonde_node *wrapper = sonde_child_get_raw_node(slot), *node = sonde_child_node(slot);
  if (wrapper != node && wrapper->kind->on_snapshot) {
    wrapper->kind->on_snapshot(self->root, wrapper, self);
  }
  if (node->kind->on_snapshot) node->kind->on_snapshot(self->root, node, self);
  if (self->saves_profiles)
    self->has_failed |= !sonde__code_save_profile(self->code, self->root, node);
  return true;
}

static bool is_first_inlined_copy(const sonde__inlining_plan *plan, const sonde__planned_call *call,
                                  uint32_t first_index) {
  for (const sonde__planned_call *previous = plan->calls.items + first_index; previous < call;
       previous++) {
    if (previous->root == call->root && previous->decision == SONDE__INLINED) return false;
  }
  return call->decision == SONDE__INLINED;
}

// Runs the `on_snapshot` callback of each node in the trees of `plan`. The callbacks may modify
// nodes, so this function must run before copy_trees.
static void prepare_trees(sonde_snapshot *self, const sonde__inlining_plan *plan) {
  const sonde__unit *unit = self->code->unit;
  for (const sonde__planned_call *call = plan->calls.items;
       call < plan->calls.items + plan->calls.count; call++) {
    // Entry 0 of a loop unit covers only part of its root, which may also be inlined in full.
    if (!is_first_inlined_copy(plan, call, unit->loop ? 1 : 0)) continue;
    self->root = call->root;
    sonde_child *body = call == plan->calls.items ? sonde__unit_get_body(unit) : &call->root->body;
    self->has_failed |= !sonde__walk_tree(body, prepare_node, self);
  }
}

static void copy_trees(sonde_snapshot *self, const sonde__inlining_plan *plan) {
  for (const sonde__planned_call *call = plan->calls.items;
       call < plan->calls.items + plan->calls.count; call++) {
    if (!is_first_inlined_copy(plan, call, 0)) continue;
    const sonde__root *root = sonde__as_root(call->root);
    self->has_failed |= !sonde__code_add_dependency(self->code, call->root);
    write_region_atomically(self, root, sizeof *root);
    for (const sonde__chunk *chunk = root->chunks; chunk; chunk = chunk->next) {
      write_region_atomically(self, chunk->bytes, chunk->used);
    }
  }
}

// Writes the SONDE__MESSAGE_CALLS message. The ID of each call is its index in `plan->calls`.
static void write_inlined_calls(const sonde_snapshot *self, const sonde__inlining_plan *plan) {
  sonde__write_message_header(self->out, SONDE__MESSAGE_CALLS, 0,
                              plan->inlined_count * sizeof(sonde__inlined_call_entry));
  for (uint32_t i = 1; i < plan->calls.count; i++) {
    const sonde__planned_call *call = &plan->calls.items[i];
    sonde__inlined_call_entry inlined = {i, call->caller, (uintptr_t)call->site,
                                         (uintptr_t)call->root};
    if (call->decision == SONDE__INLINED) fwrite(&inlined, sizeof inlined, 1, self->out);
  }
}

bool sonde__take_snapshot(sonde__code *code, const sonde__inlining_plan *plan,
                          sonde__deoptimize_fn *on_deoptimize, bool saves_profiles,
                          sonde__module_set *modules, FILE *out) {
  sonde_snapshot self = {
      .code = code, .modules = modules, .out = out, .saves_profiles = saves_profiles};
  sonde_snapshot_add_module(&self, sonde_root_language(code->unit->root)->module);
  prepare_trees(&self, plan);
  copy_trees(&self, plan);
  write_inlined_calls(&self, plan);

  const sonde__unit *unit = code->unit;
  sonde__unit_descriptor descriptor = {
      .function = unit->loop ? (uintptr_t)sonde__run_iterations : (uintptr_t)sonde__enter_root,
      .root_or_loop = unit->loop ? (uintptr_t)unit->loop : (uintptr_t)unit->root,
      .code_use = (uintptr_t)&code->use,
      .invalid_flag = (uintptr_t)&code->is_invalid,
      .on_deoptimize = (uintptr_t)on_deoptimize,
      .watched_events = sonde__as_root(unit->root)->shared_state->watch_mask,
      .is_loop = unit->loop != nullptr,
      .is_speculative = unit->recompilation_count + 1 < MAX_RECOMPILATIONS,
  };
  sonde__write_message(out, SONDE__MESSAGE_UNIT, 0, &descriptor, sizeof descriptor);
  return !self.has_failed && !ferror(out);
}
