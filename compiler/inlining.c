#include "compiler/inlining.h"
#include "runtime/activation.h"
#include <stdlib.h>

// The maximum AST node count of a callee whose inlined code is no larger than its call sequence.
constexpr uint32_t TRIVIAL_CALLEE_SIZE = 24;
constexpr uint32_t MAX_INLINING_DEPTH = 6;
constexpr uint32_t MAX_RECURSIVE_ACTIVATIONS = 2; // maximum nested activations of one root
constexpr size_t MAX_PLANNED_CALLS = 1024;        // maximum candidate calls per plan

// The benefit of a call is its frequency per run of the unit, divided by the number of nodes that
// inlining adds. A call below MIN_BENEFIT is not inlined. A call that reaches HIGH_BENEFIT may
// raise the inlined node count to twice `plan->budget`.
constexpr double MIN_BENEFIT = 0.001;
constexpr double HIGH_BENEFIT = 0.1;

sonde_child *sonde__unit_get_body(const sonde__unit *unit) {
  return unit->loop ? &unit->loop->iteration : &unit->root->body;
}

// The state of a traversal that collects the call sites in one inlined tree.
typedef struct call_site_collector {
  sonde__inlining_plan *plan;
  uint32_t caller;
  double run_count;
  const sonde_call_site **sites; // the root's call sites, sorted by address
  size_t site_count;
  bool has_failed;
} call_site_collector;

static int compare_addresses(const void *a, const void *b) {
  uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
  return (first > second) - (first < second);
}

static int compare_node_with_site(const void *key, const void *site) {
  const sonde_node *node = key;
  uintptr_t address = *(const uintptr_t *)site;
  if (address < (uintptr_t)node) return 1;
  return address < (uintptr_t)node + node->kind->size ? 0 : -1;
}

// The state of a traversal that counts nodes in `size`, and stops descending once `size` exceeds
// `limit`.
typedef struct node_counter {
  uint32_t size;
  uint64_t limit;
} node_counter;

static uint64_t get_size_limit(const sonde__inlining_plan *plan) {
  return 2 * (uint64_t)plan->budget;
}

static bool count_node(void *data, sonde_child *) {
  node_counter *self = data;
  return ++self->size <= self->limit;
}

// Returns whether `root` is loaded, has the language of `caller`, and has been called. A root's
// first call inserts its probes, so the root cannot be inlined earlier.
static bool can_inline_root(const sonde_root *root, const sonde_root *caller) {
  const sonde__root *self = sonde__as_root(root);
  // The acquire load pairs with the update of `entry` in sonde__enter_first_call.
  return !self->is_unloaded && self->language == sonde__as_root(caller)->language &&
         __atomic_load_n(&root->entry, __ATOMIC_ACQUIRE) != sonde__enter_first_call;
}

static void add_site_targets(call_site_collector *self, const sonde_node *node,
                             const sonde_call_site *site) {
  sonde__planned_call caller = self->plan->calls.items[self->caller];
  // A relaxed load is sufficient: the count is a heuristic and publishes no data.
  double call_count = __atomic_load_n(&site->count, __ATOMIC_RELAXED);
  double target_probability = site->targets[1] ? 0.5 : 1;
  for (size_t i = 0; i < sizeof site->targets / sizeof site->targets[0]; i++) {
    if (!site->targets[i] || self->plan->calls.count == MAX_PLANNED_CALLS) continue;
    sonde__planned_call call = {.caller = self->caller,
                                .depth = caller.depth + 1,
                                .node = node,
                                .site = site,
                                .root = site->targets[i],
                                .frequency = caller.frequency * target_probability * call_count /
                                             self->run_count};
    if (can_inline_root(call.root, caller.root)) {
      node_counter counter = {.limit = get_size_limit(self->plan)};
      self->has_failed |= !sonde__walk_tree(&call.root->body, count_node, &counter);
      call.size = counter.size;
    } else {
      call.decision = SONDE__UNAVAILABLE;
    }
    self->has_failed |= !sonde_array_push(&self->plan->calls, call);
  }
}

static bool collect_call_site(void *data, sonde_child *slot) {
  call_site_collector *self = data;
  const sonde_node *node = sonde_child_node(slot);
  self->plan->size++;
  const sonde_call_site **found =
      bsearch(node, self->sites, self->site_count, sizeof(void *), compare_node_with_site);
  if (found) add_site_targets(self, node, *found);
  return true;
}

// Appends the calls in `body`, which is the tree of call `index` of `plan`, to the plan. Returns
// false on allocation failure.
static bool collect_calls(sonde__inlining_plan *plan, uint32_t index, sonde_child *body,
                          uint64_t run_count) {
  const sonde__site_link *links = sonde__as_root(plan->calls.items[index].root)->sites;
  call_site_collector self = {.plan = plan, .caller = index, .run_count = (double)run_count + 1};
  for (const sonde__site_link *link = links; link; link = link->next) self.site_count++;
  self.sites = calloc(self.site_count + 1, sizeof(void *));
  if (!self.sites) return false;
  for (size_t i = 0; links; links = links->next) self.sites[i++] = links->site;
  qsort(self.sites, self.site_count, sizeof(void *), compare_addresses);

  bool succeeded = sonde__walk_tree(body, collect_call_site, &self);
  free(self.sites);
  return succeeded && !self.has_failed;
}

static double compute_benefit(const sonde__planned_call *call) {
  return call->frequency /
         (call->size > TRIVIAL_CALLEE_SIZE ? call->size - TRIVIAL_CALLEE_SIZE : 1);
}

static sonde__inlining_decision decide_inlining(const sonde__inlining_plan *plan,
                                                const sonde__planned_call *call) {
  uint32_t activation_count = 1;
  for (const sonde__planned_call *outer = call; outer != plan->calls.items;) {
    outer = &plan->calls.items[outer->caller];
    activation_count += outer->root == call->root;
  }
  if (activation_count > MAX_RECURSIVE_ACTIVATIONS) return SONDE__TOO_RECURSIVE;
  if (call->depth > MAX_INLINING_DEPTH) return SONDE__TOO_DEEP;
  if (call->size > get_size_limit(plan)) return SONDE__TOO_LARGE;
  if (compute_benefit(call) < MIN_BENEFIT) return SONDE__TOO_RARE;
  uint32_t added_size = plan->size - plan->calls.items[0].size + call->size;
  bool has_high_benefit =
      call->size <= TRIVIAL_CALLEE_SIZE || compute_benefit(call) >= HIGH_BENEFIT;
  uint64_t size_limit = has_high_benefit ? get_size_limit(plan) : plan->budget;
  return added_size <= size_limit ? SONDE__INLINED : SONDE__OVER_BUDGET;
}

static sonde__planned_call *find_best_candidate(const sonde__inlining_plan *plan) {
  sonde__planned_call *best = nullptr;
  for (sonde__planned_call *call = plan->calls.items; call < plan->calls.items + plan->calls.count;
       call++) {
    if (call->decision == SONDE__UNDECIDED &&
        (!best || compute_benefit(call) > compute_benefit(best)))
      best = call;
  }
  return best;
}

bool sonde__plan_inlining(const sonde__unit *unit, uint32_t budget, sonde__inlining_plan *plan) {
  *plan = (sonde__inlining_plan){.budget = budget};
  sonde__planned_call unit_call = {.root = unit->root, .frequency = 1, .decision = SONDE__INLINED};
  if (!sonde_array_push(&plan->calls, unit_call) ||
      !collect_calls(plan, 0, sonde__unit_get_body(unit),
                     sonde__get_run_count(unit->root, unit->loop))) {
    return false;
  }
  plan->calls.items[0].size = plan->size;

  for (sonde__planned_call *call = find_best_candidate(plan); call;
       call = find_best_candidate(plan)) {
    call->decision = decide_inlining(plan, call);
    if (call->decision != SONDE__INLINED) continue;
    plan->inlined_count++;
    uint32_t index = (uint32_t)(call - plan->calls.items);
    if (!collect_calls(plan, index, &call->root->body, sonde__get_run_count(call->root, nullptr)))
      return false;
  }
  return true;
}

const char *sonde__inlining_decision_to_string(sonde__inlining_decision decision) {
  switch (decision) {
  case SONDE__UNDECIDED: break;
  case SONDE__INLINED: return "inlined";
  case SONDE__TOO_RARE: return "too rarely called";
  case SONDE__TOO_LARGE: return "too large";
  case SONDE__TOO_DEEP: return "too deep";
  case SONDE__TOO_RECURSIVE: return "too recursive";
  case SONDE__OVER_BUDGET: return "over the budget";
  case SONDE__UNAVAILABLE: return "unloaded, or in another language";
  }
  return "undecided";
}
