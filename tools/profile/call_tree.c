#include "call_tree.h"
#include "timer.h"
#include <inttypes.h>

const sonde__report_format sonde__tree_formats[] = {
    {".folded", sonde__tree_write_folded},
    {".pb.gz", sonde__tree_write_pprof},
    {".speedscope.json", sonde__tree_write_speedscope},
    {".json", sonde__tree_write_json},
    {".html", sonde__tree_write_html},
    {"", sonde__tree_write_summary},
    {},
};

// Replaces uthash's default hash function, which would take a third of the tracer's run time.
static unsigned hash_node_key(struct sonde__node_key key) {
  uint64_t mixed = (uintptr_t)key.parent * 31 + (uintptr_t)key.function + key.line;
  return (unsigned)(mixed * UINT64_C(0x9E3779B97F4A7C15) >> 32);
}

static sonde__tree_node *intern_node(sonde__call_tree *self, struct sonde__node_key key) {
  sonde__tree_node *node;
  HASH_FIND_BYHASHVALUE(hh, self->nodes, &key, sizeof key, hash_node_key(key), node);
  if (node) return node;
  node = malloc(sizeof *node);
  if (!node) return nullptr;
  *node = (sonde__tree_node){key, HASH_COUNT(self->nodes),
                             .depth = key.parent ? key.parent->depth + 1 : 0};
  HASH_ADD_BYHASHVALUE(hh, self->nodes, key, sizeof key, hash_node_key(key), node);
  if (node->hh.tbl) return node;
  free(node);
  return nullptr;
}

sonde__tree_node *sonde__tree_intern_child(sonde__call_tree *self, sonde__tree_node *parent,
                                           const sonde__function *function, uint32_t line) {
  if (!function) return nullptr;
  sonde__tree_node *node = parent ? parent->cached_child : nullptr;
  if (node && node->key.function == function && node->key.line == line) return node;
  node = intern_node(self, (struct sonde__node_key){parent, function, line});
  if (parent) parent->cached_child = node;
  return node;
}

sonde__tree_node *sonde__tree_intern_marker(sonde__call_tree *self, sonde__tree_node *parent,
                                            const char *name) {
  return sonde__tree_intern_child(self, parent,
                                  sonde__intern_named_function(&self->functions, name), 0);
}

sonde__tree_node *sonde__tree_intern_thread(sonde__call_tree *self, uint32_t number) {
  if (self->last_thread && self->last_thread_number == number) return self->last_thread;
  char name[24];
  (void)snprintf(name, sizeof name, "(thread %" PRIu32 ")", number);
  self->last_thread_number = number;
  return self->last_thread = sonde__tree_intern_marker(self, nullptr, name);
}

// The innermost frames of a stack, up to SONDE__MAX_STACK_DEPTH.
typedef struct stack_capture {
  sonde__call_tree *tree;
  const sonde__source_filter *source_filter;
  size_t count;
  bool is_truncated, has_failed;
  struct {
    const sonde__function *function;
    uint32_t line;
  } frames[SONDE__MAX_STACK_DEPTH];
} stack_capture;

static bool capture_frame(void *data, const sonde_stack_entry *entry) {
  stack_capture *self = data;
  self->is_truncated = self->count == SONDE__MAX_STACK_DEPTH;
  if (self->is_truncated) return false;
  const sonde_root *root = entry->frame->root;
  sonde__function_table *functions = &self->tree->functions;
  const sonde__function *function =
      root ? sonde__intern_root_function(functions, self->source_filter, root)
           : sonde__intern_named_function(functions, entry->name);
  self->has_failed = !function;
  self->frames[self->count].function = function;
  self->frames[self->count++].line =
      entry->section.source ? sonde_section_first(entry->section).line : 0;
  return !self->has_failed;
}

bool sonde__tree_add_stack(sonde__call_tree *self, const sonde__source_filter *source_filter,
                           uint32_t thread, sonde_frame *frame, sonde__tree_node **out) {
  stack_capture stack; // not zero-initialized, because `frames` is large
  stack.tree = self;
  stack.source_filter = source_filter;
  stack.count = stack.is_truncated = stack.has_failed = 0;
  sonde_stack_walk(frame, capture_frame, &stack);
  *out = nullptr;
  if (stack.has_failed) return false;

  bool is_excluded = false; // a native function inherits the exclusion of its caller
  for (size_t i = stack.count; i-- > 0;) {
    const sonde__function *function = stack.frames[i].function;
    if (function->line) is_excluded = function->is_excluded;
    if (is_excluded) continue;
    sonde__tree_node *parent = *out ? *out : sonde__tree_intern_thread(self, thread);
    if (parent && !*out && stack.is_truncated) {
      parent = sonde__tree_intern_marker(self, parent, "(deeper frames)");
    }
    *out =
        parent ? sonde__tree_intern_child(self, parent, function, stack.frames[i].line) : nullptr;
    if (!*out) return false;
  }
  return true;
}

uint64_t sonde__tree_get_duration(const sonde__call_tree *self) {
  return self->duration + (self->start_time ? sonde__get_monotonic_time() - self->start_time : 0);
}

void sonde__tree_set_recording(sonde__recording *recording, bool is_recording) {
  sonde__call_tree *tree = recording->results;
  pthread_mutex_lock(&recording->lock);
  tree->duration = sonde__tree_get_duration(tree);
  tree->start_time = is_recording ? sonde__get_monotonic_time() : 0;
  pthread_mutex_unlock(&recording->lock);
}

static void reset_duration(sonde__call_tree *self) {
  self->duration = 0;
  if (self->start_time) self->start_time = sonde__get_monotonic_time();
}

void sonde__tree_clear(sonde__call_tree *self) {
  reset_duration(self);
  SONDE__CLEAR_TABLE(self->nodes);
  self->last_thread = nullptr;
  sonde__function_table_clear(&self->functions);
}

bool sonde__tree_recording_is_empty(const sonde__recording *recording) {
  return !((const sonde__call_tree *)recording->results)->nodes;
}

void sonde__tree_recording_clear(sonde__recording *recording) {
  sonde__tree_clear(recording->results);
}

void sonde__tree_recording_reset_counts(sonde__recording *recording) {
  sonde__call_tree *tree = recording->results;
  reset_duration(tree);
  for (sonde__tree_node *node = tree->nodes; node; node = node->hh.next)
    memset(node->values, 0, sizeof node->values);
}
