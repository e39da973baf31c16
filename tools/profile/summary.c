// The terminal summary of a call tree: the top functions, the top lines and a pruned call tree.
#include "call_tree.h"
#include "report.h"
#include "report_format.h"
#include <inttypes.h>

constexpr size_t MAX_FUNCTION_ROWS = 20;
constexpr size_t MAX_LINE_ROWS = 10;
constexpr uint32_t MAX_TREE_DEPTH = 30;
constexpr uint32_t MIN_PERCENT = 2;

// A table row for a function or a source line.
typedef struct row {
  const sonde__function *function;
  uint64_t line;
  uint64_t exclusive[SONDE__MAX_COLUMNS], total;
} row;

typedef struct summary {
  const sonde__call_tree *tree;
  const sonde__report_context *report;
  uint64_t grand_total;
} summary;

static void write_terminal_text(const char *text, FILE *out) {
  sonde__write_escaped(text, '\0', out);
}

static void write_value_cell(const summary *self, size_t column, uint64_t value) {
  FILE *out = self->report->out;
  if (strcmp(self->tree->schema->columns[column].unit, "nanoseconds") == 0) {
    fprintf(out, "%7" PRIu64 ".%" PRIu64 " ms  ", value / 1000000, value / 100000 % 10);
  } else {
    fprintf(out, "%12" PRIu64 "  ", value);
  }
}

static void write_percentage_cell(const summary *self, uint64_t value) {
  sonde__write_percentage(value, self->grand_total, self->report->out);
  fputs("  ", self->report->out);
}

static int compare_rows_descending(const void *a, const void *b) {
  const row *left = a, *right = b;
  if (left->exclusive[0] != right->exclusive[0])
    return left->exclusive[0] > right->exclusive[0] ? -1 : 1;
  if (left->total != right->total) return left->total > right->total ? -1 : 1;
  return left->line < right->line ? -1 : left->line > right->line;
}

static void write_heading(const summary *self, const char *percentage_headings,
                          const char *last_heading) {
  const sonde__profile_schema *schema = self->tree->schema;
  fputs(percentage_headings, self->report->out);
  for (size_t i = 0; i < schema->column_count; i++) {
    fprintf(self->report->out, "%12s  ", schema->columns[i].name);
  }
  fprintf(self->report->out, "%s\n", last_heading);
}

static void write_exclusive_cells(const summary *self, const row *entry) {
  for (size_t i = 0; i < self->tree->schema->column_count; i++)
    write_value_cell(self, i, entry->exclusive[i]);
}

// Returns whether no ancestor of `node` has the same function. A recursive function's total counts
// only its outermost calls.
static bool is_outermost(const sonde__aggregate_node *node) {
  const sonde__aggregate_node *ancestor = node->parent;
  while (ancestor && ancestor->function != node->function) ancestor = ancestor->parent;
  return !ancestor;
}

static bool write_functions(const summary *self, const sonde__aggregate_node *nodes,
                            size_t node_count) {
  size_t count = HASH_COUNT(self->tree->functions.by_key);
  row *rows = calloc(count + 1, sizeof *rows);
  if (!rows) return false;
  for (const sonde__aggregate_node *node = nodes + 1; node < nodes + node_count; node++) {
    if (node->depth == 1) continue; // skip thread nodes
    row *sum = &rows[node->function->index];
    sum->function = node->function;
    for (size_t i = 0; i < SONDE__MAX_COLUMNS; i++) sum->exclusive[i] += node->exclusive[i];
    if (is_outermost(node)) sum->total += node->total[0];
  }
  qsort(rows, count, sizeof *rows, compare_rows_descending);

  write_heading(self, "  self   total  ", "function");
  for (size_t i = 0, row_count = 0; i < count && row_count < MAX_FUNCTION_ROWS; i++) {
    if (!rows[i].function) continue;
    row_count++;
    write_percentage_cell(self, rows[i].exclusive[0]);
    write_percentage_cell(self, rows[i].total);
    write_exclusive_cells(self, &rows[i]);
    sonde__function_write_label(rows[i].function, self->report, write_terminal_text);
    fputc('\n', self->report->out);
  }
  free(rows);
  return true;
}

// Adds one node per source line to `sums`, keyed by file rather than by function, because several
// functions can share a line. The values of a native function or a marker are attributed to the
// nearest ancestor that has a line.
[[nodiscard]] static bool sum_lines(const sonde__call_tree *tree, sonde__call_tree *sums) {
  for (const sonde__tree_node *node = tree->nodes; node; node = node->hh.next) {
    const sonde__tree_node *ancestor = node;
    while (ancestor && !ancestor->key.line) ancestor = ancestor->key.parent;
    if (!ancestor || !node->values[0]) continue;
    const sonde__function *file =
        sonde__intern_named_function(&sums->functions, ancestor->key.function->file);
    sonde__tree_node *sum =
        sonde__tree_intern_child(sums, nullptr, file, (uint32_t)ancestor->key.line);
    if (!sum) return false;
    for (size_t i = 0; i < SONDE__MAX_COLUMNS; i++) sum->values[i] += node->values[i];
  }
  return true;
}

static bool write_lines(const summary *self, const sonde__call_tree *sums) {
  row *rows = calloc(HASH_COUNT(sums->nodes) + 1, sizeof *rows);
  if (!rows) return false;
  size_t count = 0;
  for (const sonde__tree_node *sum = sums->nodes; sum; sum = sum->hh.next) {
    rows[count] = (row){.function = sum->key.function, .line = sum->key.line};
    memcpy(rows[count++].exclusive, sum->values, sizeof sum->values);
  }
  qsort(rows, count, sizeof *rows, compare_rows_descending);

  FILE *out = self->report->out;
  if (count > 0) write_heading(self, "\n  self  ", "line");
  for (size_t i = 0; i < count && i < MAX_LINE_ROWS; i++) {
    write_percentage_cell(self, rows[i].exclusive[0]);
    write_exclusive_cells(self, &rows[i]);
    write_terminal_text(rows[i].function->name, out);
    fprintf(out, ":%" PRIu64 "\n", rows[i].line);
  }
  free(rows);
  return true;
}

static void write_call_tree(const summary *self, const sonde__aggregate_node *nodes) {
  FILE *out = self->report->out;
  fputs("\n total    self  call tree\n", out);
  for (const sonde__aggregate_node *node = sonde__aggregate_get_next_node(nodes, true); node;) {
    bool is_shown =
        node->total[0] > self->grand_total / (100 / MIN_PERCENT) && node->depth <= MAX_TREE_DEPTH;
    if (is_shown) {
      write_percentage_cell(self, node->total[0]);
      write_percentage_cell(self, node->exclusive[0]);
      fprintf(out, "%*s", (int)node->depth - 1, "");
      sonde__function_write_label(node->function, self->report, write_terminal_text);
      fputc('\n', out);
    }
    node = sonde__aggregate_get_next_node(node, is_shown);
  }
}

bool sonde__tree_write_summary(void *results, const sonde__report_context *report) {
  size_t count;
  sonde__aggregate_node *nodes = sonde__tree_fold_recursion(results, &count);
  if (!nodes) return false;
  summary self = {results, report, nodes[0].total[0]};
  sonde__call_tree lines = {};
  bool ok = write_functions(&self, nodes, count) && sum_lines(self.tree, &lines) &&
            write_lines(&self, &lines);
  sonde__tree_clear(&lines);
  if (ok) write_call_tree(&self, nodes);
  free(nodes);
  return ok;
}
