// Aggregates a call tree by function and computes inclusive totals, for the formats that ignore
// lines.
#include "call_tree.h"

// Copies `self` into `merged` with every line set to 0. `merged` borrows the functions of `self`.
[[nodiscard]] static bool merge_lines(const sonde__call_tree *self, bool folds_recursion,
                                      sonde__call_tree *merged) {
  sonde__tree_node **copies = calloc(HASH_COUNT(self->nodes) + 1, sizeof(sonde__tree_node *));
  bool ok = copies != nullptr;
  for (const sonde__tree_node *node = self->nodes; ok && node; node = node->hh.next) {
    sonde__tree_node *parent = node->key.parent ? copies[node->key.parent->index] : nullptr;
    bool is_folded = folds_recursion && parent && parent->key.function == node->key.function;
    sonde__tree_node *copy =
        is_folded ? parent : sonde__tree_intern_child(merged, parent, node->key.function, 0);
    copies[node->index] = copy;
    ok = copy != nullptr;
    for (size_t i = 0; ok && i < SONDE__MAX_COLUMNS; i++) copy->values[i] += node->values[i];
  }
  free(copies);
  return ok;
}

static int compare_totals_ascending(const void *a, const void *b) {
  const sonde__aggregate_node *left = *(sonde__aggregate_node *const *)a,
                              *right = *(sonde__aggregate_node *const *)b;
  if (left->total[0] != right->total[0]) return left->total[0] < right->total[0] ? -1 : 1;
  return left < right ? 1 : -1;
}

[[nodiscard]] static bool link_children(sonde__aggregate_node *aggregates, size_t count) {
  sonde__aggregate_node **sorted = calloc(count, sizeof(sonde__aggregate_node *));
  if (!sorted) return false;
  for (size_t i = count - 1; i > 0; i--) {
    sorted[i - 1] = &aggregates[i];
    for (size_t column = 0; column < SONDE__MAX_COLUMNS; column++) {
      aggregates[i].total[column] += aggregates[i].exclusive[column];
      aggregates[i].parent->total[column] += aggregates[i].total[column];
    }
  }
  qsort(sorted, count - 1, sizeof(sonde__aggregate_node *), compare_totals_ascending);
  for (size_t i = 0; i + 1 < count; i++) {
    sorted[i]->next_sibling = sorted[i]->parent->first_child;
    sorted[i]->parent->first_child = sorted[i];
  }
  free(sorted);
  return true;
}

static sonde__aggregate_node *aggregate_tree(const sonde__call_tree *self, bool folds_recursion,
                                             size_t *count) {
  sonde__call_tree merged = {};
  bool is_merged = merge_lines(self, folds_recursion, &merged);
  *count = HASH_COUNT(merged.nodes) + 1;
  sonde__aggregate_node *aggregates = is_merged ? calloc(*count, sizeof *aggregates) : nullptr;
  for (const sonde__tree_node *node = merged.nodes; aggregates && node; node = node->hh.next) {
    sonde__aggregate_node *parent = &aggregates[node->key.parent ? node->key.parent->index + 1 : 0];
    sonde__aggregate_node *aggregate = &aggregates[node->index + 1];
    *aggregate = (sonde__aggregate_node){node->key.function, parent, .depth = node->depth + 1};
    memcpy(aggregate->exclusive, node->values, sizeof aggregate->exclusive);
  }
  sonde__tree_clear(&merged);
  if (!aggregates || link_children(aggregates, *count)) return aggregates;
  free(aggregates);
  return nullptr;
}

sonde__aggregate_node *sonde__tree_aggregate(const sonde__call_tree *self, size_t *count) {
  return aggregate_tree(self, false, count);
}

sonde__aggregate_node *sonde__tree_fold_recursion(const sonde__call_tree *self, size_t *count) {
  return aggregate_tree(self, true, count);
}

const sonde__aggregate_node *sonde__aggregate_get_next_node(const sonde__aggregate_node *self,
                                                            bool visits_children) {
  if (visits_children && self->first_child) return self->first_child;
  while (self && !self->next_sibling) self = self->parent;
  return self ? self->next_sibling : nullptr;
}
