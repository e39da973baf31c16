// The readers for the JSON reports of the sampler and the allocation profiler.
#include "../profile/call_tree.h"
#include "readers.h"

// Maps the function and node indexes of one input report to entries of the merged tree.
typedef struct import_state {
  sonde__call_tree *merged;
  const sonde__function **functions;
  sonde__tree_node **nodes; // 1-based; nodes[0] is nullptr, the parent of top-level nodes
  size_t function_count, node_count;
  bool allows_changed_files; // true for the processes of a run, which may rewrite a file
} import_state;

// Reads the integer field `key` of the object at `path` into `*out`. Sets `*out` to 0 if the field
// is absent.
static sonde_status read_optional_integer(const json_t *object, const sonde__json_path *path,
                                          const char *key, int64_t max_value, uint64_t *out,
                                          sonde_error *error) {
  const json_t *value = json_object_get(object, key);
  *out = 0;
  if (!value) return SONDE_OK;
  return sonde__read_json_integer(value, &(sonde__json_path){path, .key = key}, 0, max_value, out,
                                  error);
}

static sonde_status add_function(void *data, const json_t *entry, const sonde__json_path *path,
                                 sonde_error *error) {
  import_state *self = data;
  const char *name, *file = "";
  uint64_t line, column;
  sonde_status status = sonde__read_json_string(entry, path, "name", &name, error);
  if (status == SONDE_OK && json_object_get(entry, "file"))
    status = sonde__read_json_string(entry, path, "file", &file, error);
  if (status == SONDE_OK)
    status = read_optional_integer(entry, path, "line", INT32_MAX, &line, error);
  if (status == SONDE_OK)
    status = read_optional_integer(entry, path, "col", INT32_MAX, &column, error);
  if (status != SONDE_OK) return status;
  sonde_position position = {(uint32_t)line, (uint32_t)column};
  self->functions[self->function_count] =
      sonde__intern_function(&self->merged->functions, name, file, position);
  return self->functions[self->function_count++] ? SONDE_OK : SONDE_NO_MEMORY;
}

static sonde_status add_node(void *data, const json_t *entry, const sonde__json_path *path,
                             sonde_error *error) {
  enum { PARENT, FUNCTION, LINE, COLUMNS };
  import_state *self = data;
  size_t column_count = self->merged->schema->column_count;
  sonde__integer_range ranges[COLUMNS + SONDE__MAX_COLUMNS] = {
      {0, (int64_t)self->node_count}, {0, (int64_t)self->function_count - 1}, {0, INT32_MAX}};
  for (size_t i = 0; i < column_count; i++) ranges[COLUMNS + i].max = INT64_MAX;
  uint64_t values[COLUMNS + SONDE__MAX_COLUMNS];
  sonde_status status =
      sonde__read_json_integers(entry, path, COLUMNS + column_count, ranges, values, error);
  if (status != SONDE_OK) return status;
  sonde__tree_node *node =
      sonde__tree_intern_child(self->merged, self->nodes[values[PARENT]],
                               self->functions[values[FUNCTION]], (uint32_t)values[LINE]);
  if (!node) return SONDE_NO_MEMORY;
  // The two extra levels allow for marker nodes, such as a thread or a type.
  constexpr uint32_t MAX_DEPTH = SONDE__MAX_STACK_DEPTH + 2;
  if (node->depth > MAX_DEPTH)
    return sonde__make_field_error(path, error, "the stack depth exceeds %u", MAX_DEPTH);
  self->nodes[++self->node_count] = node;
  for (size_t i = 0; i < column_count; i++) node->values[i] += values[COLUMNS + i];
  return SONDE_OK;
}

static sonde_status add_source(void *data, const json_t *entry, const sonde__json_path *path,
                               sonde_error *error) {
  const import_state *self = data;
  sonde__function_table *functions = &self->merged->functions;
  const char *name;
  uint64_t digest;
  sonde_status status = sonde__read_json_string(entry, path, "path", &name, error);
  if (status == SONDE_OK) status = sonde__read_json_digest(entry, path, &digest, error);
  if (status != SONDE_OK) return status;
  const sonde__file *existing = sonde__file_find(functions, name);
  if (!existing) return sonde__file_add(functions, name, digest) ? SONDE_OK : SONDE_NO_MEMORY;
  return existing->digest == digest || self->allows_changed_files
             ? SONDE_OK
             : sonde__make_digest_mismatch_error(name, error);
}

static sonde_status merge_period_and_duration(sonde__call_tree *merged, const json_t *report,
                                              sonde_error *error) {
  uint64_t period, duration = 0;
  sonde_status status = read_optional_integer(report, nullptr, "period", INT64_MAX, &period, error);
  if (status == SONDE_OK)
    status = read_optional_integer(report, nullptr, "duration", INT64_MAX, &duration, error);
  if (period > merged->period) merged->period = period;
  merged->duration += duration;
  return status;
}

static sonde_status add_profile_report(sonde__call_tree *merged,
                                       const sonde__profile_schema *schema, const json_t *report,
                                       const sonde__source_filter *source_filter,
                                       sonde_error *error) {
  size_t function_count = json_array_size(json_object_get(report, "functions")),
         node_count = json_array_size(json_object_get(report, "nodes"));
  merged->schema = schema;
  import_state self = {.merged = merged,
                       .allows_changed_files = !source_filter->directory,
                       .functions = calloc(function_count + 1, sizeof(sonde__function *)),
                       .nodes = calloc(node_count + 1, sizeof(sonde__tree_node *))};
  sonde_status status = self.functions && self.nodes
                            ? merge_period_and_duration(merged, report, error)
                            : SONDE_NO_MEMORY;
  if (status == SONDE_OK)
    status = sonde__read_json_array(report, nullptr, "sources", add_source, &self, error);
  if (status == SONDE_OK)
    status = sonde__read_json_array(report, nullptr, "functions", add_function, &self, error);
  if (status == SONDE_OK)
    status = sonde__read_json_array(report, nullptr, "nodes", add_node, &self, error);
  free(self.functions);
  free(self.nodes);
  return status;
}

static sonde_status add_samples(void *merged, json_t *report,
                                const sonde__source_filter *source_filter, sonde_error *error) {
  return add_profile_report(merged, &sonde__samples_schema, report, source_filter, error);
}

static sonde_status add_allocations(void *merged, json_t *report,
                                    const sonde__source_filter *source_filter, sonde_error *error) {
  return add_profile_report(merged, &sonde__allocations_schema, report, source_filter, error);
}

static sonde_status add_calls(void *merged, json_t *report,
                              const sonde__source_filter *source_filter, sonde_error *error) {
  return add_profile_report(merged, &sonde__calls_schema, report, source_filter, error);
}

static void clear_tree(void *merged) {
  sonde__tree_clear(merged);
}

const sonde__report_reader sonde__samples_reader = {"sonde-profile",     SONDE__TREE_VERSION,
                                                    sonde__tree_formats, sizeof(sonde__call_tree),
                                                    add_samples,         clear_tree};
const sonde__report_reader sonde__allocations_reader = {
    "sonde-allocations",      SONDE__TREE_VERSION, sonde__tree_formats,
    sizeof(sonde__call_tree), add_allocations,     clear_tree};
const sonde__report_reader sonde__calls_reader = {"sonde-trace",       SONDE__TREE_VERSION,
                                                  sonde__tree_formats, sizeof(sonde__call_tree),
                                                  add_calls,           clear_tree};
