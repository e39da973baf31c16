// Call tree writers for folded stacks, speedscope and Sonde's JSON format.
#include "call_tree.h"
#include "report.h"
#include "report_format.h"
#include <inttypes.h>

static void write_frame_text(const char *text, FILE *out) {
  sonde__write_escaped(text, ';', out);
}

// Writes the label of `function`. Parsers of folded stacks interpret a trailing space and digits as
// a second count, so a name with that ending gets a "_" suffix.
static void write_frame(const sonde__function *function, const sonde__report_context *report) {
  sonde__function_write_label(function, report, write_frame_text);
  const char *last_space = strrchr(function->name, ' ');
  if (!function->line && last_space && !last_space[1 + strspn(last_space + 1, "0123456789.")])
    fputc('_', report->out);
}

static void write_folded_stack(const sonde__aggregate_node *node,
                               const sonde__report_context *report) {
  if (node->depth > 1) {
    write_folded_stack(node->parent, report);
    fputc(';', report->out);
  }
  write_frame(node->function, report);
}

bool sonde__tree_write_folded(void *results, const sonde__report_context *report) {
  size_t count;
  sonde__aggregate_node *nodes = sonde__tree_aggregate(results, &count);
  if (!nodes) return false;
  for (const sonde__aggregate_node *node = nodes;
       (node = sonde__aggregate_get_next_node(node, true));) {
    if (!node->exclusive[0]) continue;
    write_folded_stack(node, report);
    fprintf(report->out, " %" PRIu64 "\n", node->exclusive[0]);
  }
  free(nodes);
  return true;
}

// Writes the function indexes of the stack that ends at `node`, omitting the thread node.
static void write_function_indexes(const sonde__aggregate_node *node, FILE *out) {
  if (node->depth > 2) {
    write_function_indexes(node->parent, out);
    fputc(',', out);
  }
  fprintf(out, "%" PRIu32, node->function->index);
}

// Writes the stacks below `thread`, or their weights if `writes_weights`.
static void write_samples(const sonde__aggregate_node *thread, bool writes_weights, FILE *out) {
  const char *separator = "";
  for (const sonde__aggregate_node *node = thread->first_child; node && node->depth > 1;
       node = sonde__aggregate_get_next_node(node, true)) {
    if (!node->exclusive[0]) continue;
    fputs(separator, out);
    separator = ",";
    if (writes_weights) {
      fprintf(out, "%" PRIu64, node->exclusive[0]);
      continue;
    }
    fputc('[', out);
    write_function_indexes(node, out);
    fputc(']', out);
  }
}

static void write_thread(const sonde__call_tree *tree, const sonde__aggregate_node *thread,
                         FILE *out) {
  fputs("{\"type\":\"sampled\",\"name\":", out);
  sonde_write_json_string(thread->function->name, out);
  fprintf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",\n\"samples\":[",
          tree->schema->columns[0].unit, thread->total[0]);
  write_samples(thread, false, out);
  fputs("],\n\"weights\":[", out);
  write_samples(thread, true, out);
  fputs("]}", out);
}

static void write_functions(const sonde__call_tree *tree, FILE *out) {
  for (const sonde__function *function = tree->functions.by_key; function;
       function = function->hh.next) {
    fputs(function->index ? ",\n{\"name\":" : "\n{\"name\":", out);
    sonde_write_json_string(function->name, out);
    if (function->line) {
      fputs(",\"file\":", out);
      sonde_write_json_string(function->file, out);
      fprintf(out, ",\"line\":%" PRIu32 ",\"col\":%" PRIu32, function->line, function->column);
    }
    fputc('}', out);
  }
}

bool sonde__tree_write_speedscope(void *results, const sonde__report_context *report) {
  FILE *out = report->out;
  size_t count;
  sonde__aggregate_node *nodes = sonde__tree_aggregate(results, &count);
  if (!nodes) return false;
  fputs("{\"$schema\":\"https://www.speedscope.app/"
        "file-format-schema.json\",\"shared\":{\"frames\":[",
        out);
  write_functions(results, out);
  fputs("]},\n\"profiles\":[", out);
  for (const sonde__aggregate_node *thread = nodes->first_child; thread;
       thread = thread->next_sibling) {
    write_thread(results, thread, out);
    if (thread->next_sibling) fputs(",\n", out);
  }
  fputs("]}\n", out);
  free(nodes);
  return true;
}

static void write_sources(const sonde__call_tree *tree, FILE *out) {
  for (const sonde__file *file = tree->functions.files; file; file = file->hh.next) {
    fputs(file->hh.prev ? ",\n{\"path\":" : "\n{\"path\":", out);
    sonde_write_json_string(file->path, out);
    fprintf(out, ",\"digest\":\"%016" PRIx64 "\"}", file->digest);
  }
}

bool sonde__tree_write_json(void *results, const sonde__report_context *report) {
  const sonde__call_tree *tree = results;
  const sonde__profile_schema *schema = tree->schema;
  FILE *out = report->out;
  fprintf(out, "{\"format\":\"sonde-%s\",\"version\":%d,\"columns\":[", schema->tool,
          SONDE__TREE_VERSION);
  for (size_t i = 0; i < schema->column_count; i++) {
    fprintf(out, "%s{\"name\":\"%s\",\"unit\":\"%s\"}", i ? "," : "", schema->columns[i].name,
            schema->columns[i].unit);
  }
  fprintf(out, "],\n\"period\":%" PRIu64 ",\"duration\":%" PRIu64 ",\n\"sources\":[", tree->period,
          sonde__tree_get_duration(tree));
  write_sources(tree, out);
  fputs("],\n\"functions\":[", out);
  write_functions(tree, out);
  fputs("],\n\"nodes\":[", out);
  for (const sonde__tree_node *node = tree->nodes; node; node = node->hh.next) {
    fprintf(out, "%s\n[%" PRIu32 ",%" PRIu32 ",%" PRIu64, node->index ? "," : "",
            node->key.parent ? node->key.parent->index + 1 : 0, node->key.function->index,
            node->key.line);
    for (size_t i = 0; i < schema->column_count; i++) fprintf(out, ",%" PRIu64, node->values[i]);
    fputc(']', out);
  }
  fputs("]}\n", out);
  return true;
}
