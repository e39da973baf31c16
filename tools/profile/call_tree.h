// The call tree used by the sampler, the tracer and the allocation profiler.
//
// A node is keyed by its parent (the caller), its function and a line. Top-level nodes represent
// threads. A node has one value per column, exclusive of its descendants. The tree holds no AST
// pointers, so the results outlive their roots.
#ifndef SONDE_PROFILE_CALL_TREE_H
#define SONDE_PROFILE_CALL_TREE_H

#include "functions.h"

static constexpr size_t SONDE__MAX_COLUMNS = 4;
static constexpr uint32_t SONDE__MAX_STACK_DEPTH = 256;

// Describes the columns of a tree. Single-column formats use the first column.
typedef struct sonde__profile_schema {
  const char *tool, *title;
  size_t column_count;
  struct {
    const char *name, *unit; // `unit` is "nanoseconds", "bytes" or "count"
    const char *pprof_name;  // pprof's conventional name for the column, or nullptr
  } columns[SONDE__MAX_COLUMNS];
} sonde__profile_schema;

extern const sonde__profile_schema sonde__samples_schema, sonde__calls_schema,
    sonde__allocations_schema;

typedef struct sonde__tree_node {
  struct sonde__node_key {
    struct sonde__tree_node *parent;
    const sonde__function *function;
    uint64_t line; // 0 if unknown
  } key;
  uint32_t index, depth;
  uint64_t values[SONDE__MAX_COLUMNS];
  struct sonde__tree_node *cached_child; // the most recently looked-up child
  UT_hash_handle hh;
} sonde__tree_node;

// Initialize with {.schema = ...}. `nodes` iterates in index order, parents before children.
typedef struct sonde__call_tree {
  const sonde__profile_schema *schema;
  sonde__function_table functions;
  sonde__tree_node *nodes;
  sonde__tree_node *last_thread; // cached by sonde__tree_intern_thread
  uint32_t last_thread_number;
  uint64_t period;     // the sampling interval in nanoseconds, or 0 if every event is recorded
  uint64_t duration;   // nanoseconds of recording before `start_time`
  uint64_t start_time; // a sonde__get_monotonic_time value while recording; otherwise 0
} sonde__call_tree;

// The sonde__tree_intern_* functions return the existing node or insert a new one. They return
// nullptr on allocation failure or if `function` is nullptr. `parent` is nullptr for a top-level
// node.
sonde__tree_node *sonde__tree_intern_child(sonde__call_tree *self, sonde__tree_node *parent,
                                           const sonde__function *function, uint32_t line);
sonde__tree_node *sonde__tree_intern_marker(sonde__call_tree *self, sonde__tree_node *parent,
                                            const char *name);
sonde__tree_node *sonde__tree_intern_thread(sonde__call_tree *self, uint32_t number);

// Interns the stack whose innermost frame is `frame`, and sets `*out` to its leaf node, or to
// nullptr if `source_filter` excludes every frame. Returns false on allocation failure.
[[nodiscard]] bool sonde__tree_add_stack(sonde__call_tree *self,
                                         const sonde__source_filter *source_filter, uint32_t thread,
                                         sonde_frame *frame, sonde__tree_node **out);

void sonde__tree_clear(sonde__call_tree *self);

// Returns the total time for which the tree has been recording, in nanoseconds.
uint64_t sonde__tree_get_duration(const sonde__call_tree *self);

// A node of a tree aggregated by function, for reports.
typedef struct sonde__aggregate_node {
  const sonde__function *function;
  // Siblings are sorted by `total[0]` in descending order.
  struct sonde__aggregate_node *parent, *first_child, *next_sibling;
  uint32_t depth;
  uint64_t exclusive[SONDE__MAX_COLUMNS], total[SONDE__MAX_COLUMNS];
} sonde__aggregate_node;

// Aggregates the tree by function, ignoring lines. Returns an array of `*count` nodes, parents
// before children, which the caller frees. Element 0 is the root and has no function. Returns
// nullptr on allocation failure.
sonde__aggregate_node *sonde__tree_aggregate(const sonde__call_tree *self, size_t *count);

// Like sonde__tree_aggregate, but also merges directly recursive calls into one node.
sonde__aggregate_node *sonde__tree_fold_recursion(const sonde__call_tree *self, size_t *count);

// Returns the next node in depth-first order, or nullptr. Skips the descendants of `self` unless
// `visits_children`.
const sonde__aggregate_node *sonde__aggregate_get_next_node(const sonde__aggregate_node *self,
                                                            bool visits_children);

// The format writers. `results` points to a sonde__call_tree.
bool sonde__tree_write_summary(void *results, const sonde__report_context *report);
bool sonde__tree_write_folded(void *results, const sonde__report_context *report);
bool sonde__tree_write_pprof(void *results, const sonde__report_context *report);
bool sonde__tree_write_speedscope(void *results, const sonde__report_context *report);
bool sonde__tree_write_json(void *results, const sonde__report_context *report);
bool sonde__tree_write_html(void *results, const sonde__report_context *report);

extern const sonde__report_format sonde__tree_formats[];

static constexpr int SONDE__TREE_VERSION = 1; // the JSON format version

// Starts or stops measuring the duration of the sonde__call_tree in `recording->results`. Acquires
// the recording's lock.
void sonde__tree_set_recording(sonde__recording *recording, bool is_recording);

// sonde__recording_methods callbacks for a recording whose `results` is a sonde__call_tree.
bool sonde__tree_recording_is_empty(const sonde__recording *recording);
void sonde__tree_recording_clear(sonde__recording *recording);
void sonde__tree_recording_reset_counts(sonde__recording *recording); // keeps the nodes

#endif
