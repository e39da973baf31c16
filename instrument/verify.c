#include "instrument/verify.h"
#include "instrument/trace.h"
#include <sonde/language.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

typedef struct sonde__verifier_diagnostic {
  struct sonde__verifier_diagnostic *next;
  const sonde_kind *kind;
  const char *message;
} sonde__verifier_diagnostic;

typedef struct node_checksum {
  const sonde_node *node;
  uint64_t checksum; // checksum of the node's constant fields
  bool is_reachable;
} node_checksum;

// The checksums of all nodes of a root, sorted by node address.
typedef struct sonde__node_checksums {
  size_t count;
  node_checksum entries[];
} sonde__node_checksums;

void sonde__verify_report_diagnostic(sonde__handler *handler, const sonde_root *root,
                                     const sonde_node *node, const char *message) {
  sonde__verifier_diagnostic *diagnostic;
  LL_FOREACH(handler->diagnostics, diagnostic) {
    if (diagnostic->kind == node->kind && diagnostic->message == message) return;
  }
  diagnostic = malloc(sizeof *diagnostic);
  if (diagnostic) {
    *diagnostic = (sonde__verifier_diagnostic){.kind = node->kind, .message = message};
    LL_PREPEND(handler->diagnostics, diagnostic);
  }
  FILE *out = handler->settings.error_stream;
  sonde_section section = sonde_node_section(root, node);
  flockfile(out);
  fprintf(out, "sonde: verify: %s's '%s' node", sonde_root_language(root)->id, node->kind->name);
  sonde__print_location(section.source ? section : sonde_root_section(root), out);
  fprintf(out, " %s\n", message);
  funlockfile(out);
}

size_t sonde__verify_count_diagnostics(const sonde__handler *handler) {
  size_t count = 0;
  for (const sonde__verifier_diagnostic *diagnostic = handler->diagnostics; diagnostic;
       diagnostic = diagnostic->next)
    count++;
  return count;
}

void sonde__verify_destroy(sonde__handler *handler) {
  sonde__verifier_diagnostic *diagnostic, *next;
  LL_FOREACH_SAFE(handler->diagnostics, diagnostic, next) {
    free(diagnostic);
  }
}

// Constant field checksums

static uint64_t mix_word(uint64_t checksum, uint64_t word) {
  checksum = (checksum ^ word) * UINT64_C(0x9E3779B97F4A7C15);
  return checksum ^ checksum >> 29;
}

static uint64_t compute_checksum(const sonde_node *node) {
  uint64_t checksum =
      mix_word(mix_word(mix_word((uintptr_t)node->kind, node->start), node->length), node->tags);
  for (const sonde_field *field = node->kind->fields; field && field->name; field++) {
    sonde_children slots = sonde__get_field_children(node, field);
    for (uint32_t i = 0; i < slots.count; i++) {
      checksum = mix_word(checksum, (uintptr_t)sonde_child_node(&slots.items[i]));
    }
    for (size_t i = 0; field->type == SONDE_FIELD_NUMBER && i < field->size; i++) {
      checksum = mix_word(checksum, ((const unsigned char *)node)[field->offset + i]);
    }
  }
  return checksum;
}

static int compare_entries(const void *a, const void *b) {
  uintptr_t left = (uintptr_t)((const node_checksum *)a)->node,
            right = (uintptr_t)((const node_checksum *)b)->node;
  return (left > right) - (left < right);
}

static node_checksum *find_entry(sonde__node_checksums *checksums, const void *node) {
  return bsearch(&(node_checksum){.node = node}, checksums->entries, checksums->count,
                 sizeof(node_checksum), compare_entries);
}

// Allocates a zeroed checksum entry for each node of `root`, sorted by node address. Returns
// nullptr on allocation failure.
static sonde__node_checksums *node_checksums_new(const sonde__root *root) {
  sonde__node_checksums *self = malloc(sizeof *self + root->node_count * sizeof(node_checksum));
  if (!self) return nullptr;
  self->count = 0;
  for (const sonde__node_link *link = root->nodes; link; link = link->next) {
    self->entries[self->count++] = (node_checksum){.node = link->node};
  }
  qsort(self->entries, self->count, sizeof(node_checksum), compare_entries);
  return self;
}

void sonde__verify_update_checksum(sonde__root_instrumentation *root_state,
                                   const sonde_node *node) {
  node_checksum *entry = root_state->checksums ? find_entry(root_state->checksums, node) : nullptr;
  if (entry) entry->checksum = compute_checksum(node);
}

void sonde__verify_checksums(sonde__handler *handler, sonde__root_instrumentation *root_state) {
  for (size_t i = 0; root_state->checksums && i < root_state->checksums->count; i++) {
    const node_checksum *entry = &root_state->checksums->entries[i];
    if (!entry->is_reachable || entry->checksum == compute_checksum(entry->node)) continue;
    sonde__verify_report_diagnostic(
        handler, root_state->root, entry->node,
        "has had its kind, section, tags or a listed field changed since it was "
        "published; modify it between sonde_root_begin_change and "
        "sonde_root_end_change, or make the field atomic and leave it unlisted");
  }
}

// Tree structure checks

typedef struct tree_verifier {
  sonde__handler *handler;
  sonde__root_instrumentation *root_state;
  bool has_statement, has_expression;
} tree_verifier;

static void report_diagnostic(const tree_verifier *self, const sonde_node *node,
                              const char *message) {
  sonde__verify_report_diagnostic(self->handler, self->root_state->root, node, message);
}

static void check_tags(const tree_verifier *self, const sonde_node *node) {
  if (node->tags & ~sonde__tags_import(self->root_state->tag_map, ~(sonde_tags)0)) {
    report_diagnostic(
        self, node,
        "has a tag that the language does not declare, so no filter matches that tag; add it to "
        "`tags` or `own_tags` in the sonde_language");
  }
  if (node->tags & ~node->kind->tags & SONDE_TAG_BRANCH) {
    report_diagnostic(self, node,
                      "has SONDE_TAG_BRANCH, but its kind does not; add it to the kind's `tags`");
  }
}

static void check_section(const tree_verifier *self, const sonde_node *node,
                          const sonde_node *parent) {
  const sonde_root *root = self->root_state->root;
  sonde_section section = sonde_node_section(root, node);
  sonde_section outer = parent ? sonde_node_section(root, parent) : sonde_root_section(root);
  uint64_t end = (uint64_t)section.start + section.length;
  if (end > sonde_source_describe(section.source)->length) {
    report_diagnostic(
        self, node,
        "has a section that ends beyond its source; a section is a start and a length, in bytes");
  } else if (outer.source == section.source &&
             (section.start < outer.start || end > (uint64_t)outer.start + outer.length)) {
    report_diagnostic(self, node,
                      "has a section outside that of its enclosing site or root; extend the "
                      "enclosing section, or set this node's length to 0");
  }
}

static const sonde_node *verify_child(void *data, sonde_child *slot, uintptr_t *parent) {
  tree_verifier *self = data;
  const sonde_node *node = sonde_child_node(slot);
  node_checksum *entry = node ? find_entry(self->root_state->checksums, node) : nullptr;
  if (!entry) return node;
  *entry = (node_checksum){node, compute_checksum(node), true};
  check_tags(self, node);
  if (!node->tags || !sonde_node_section(self->root_state->root, node).source) return node;

  check_section(self, node, (const sonde_node *)*parent);
  self->has_statement |= (node->tags & SONDE_TAG_STATEMENT) != 0;
  self->has_expression |= !(node->tags & (SONDE_TAG_ROOT | SONDE_TAG_ROOT_BODY));
  *parent = (uintptr_t)node;
  return node;
}

// Returns the pointer-sized word at `address`. The load is atomic, because other threads may be
// writing a node's inline caches.
static const void *load_word(const void *address) {
  return __atomic_load_n((const void *const *)address, __ATOMIC_RELAXED); // no ordering is required
}

static bool is_in_arena(const sonde__root *root, const void *address) {
  for (const sonde__chunk *chunk = root->chunks; chunk; chunk = chunk->next) {
    if ((uintptr_t)address - (uintptr_t)chunk->bytes < chunk->used) {
      return (uintptr_t)address % sizeof(void *) == 0;
    }
  }
  return false;
}

// Returns whether `word` points to a node that the walk did not reach, or to an array that starts
// with such a node.
static bool is_unreachable_node_pointer(const tree_verifier *self, const void *word) {
  sonde__node_checksums *checksums = self->root_state->checksums;
  const node_checksum *entry = find_entry(checksums, word);
  if (!entry && is_in_arena(sonde__as_root(self->root_state->root), word)) {
    entry = find_entry(checksums, load_word(word));
  }
  return entry && !entry->is_reachable;
}

static void check_descriptor(const tree_verifier *self, const sonde_node *node) {
  for (size_t offset = sizeof *node; offset + sizeof(void *) <= node->kind->size;
       offset += sizeof(void *)) {
    if (!is_unreachable_node_pointer(self, load_word((const char *)node + offset))) continue;
    report_diagnostic(
        self, node,
        "references a node that its kind does not list, so tools and the compiler skip it; "
        "add that field to the kind's `fields` with SONDE_CHILD or SONDE_CHILDREN");
  }
}

void sonde__verify_tree(sonde__handler *handler, sonde__root_instrumentation *root_state) {
  if (!handler->settings.is_verifying) return;
  free(root_state->checksums);
  root_state->checksums = node_checksums_new(sonde__as_root(root_state->root));
  tree_verifier self = {.handler = handler, .root_state = root_state};
  if (!root_state->checksums ||
      !sonde__walk_tree_with_state(&root_state->root->body, 0, verify_child, &self)) {
    fputs("sonde: verify: out of memory verifying a root\n", handler->settings.error_stream);
    return;
  }

  for (size_t i = 0; i < root_state->checksums->count; i++) {
    const node_checksum *entry = &root_state->checksums->entries[i];
    if (entry->is_reachable) check_descriptor(&self, entry->node);
  }
  if (self.has_expression && !self.has_statement && !sonde_root_is_internal(root_state->root)) {
    report_diagnostic(&self, sonde_child_node(&root_state->root->body),
                      "is a root with code but no statement, so coverage and breakpoints skip it; "
                      "set a section and SONDE_TAG_STATEMENT on its statement nodes");
  }
}
