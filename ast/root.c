#include "ast/root.h"
#include "ast/thread.h"
#include <sonde/call.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t INITIAL_CHUNK_SIZE = 512;
constexpr size_t MAX_CHUNK_SIZE = 64 * 1024;

sonde_root *sonde_root_new(const sonde_frame *frame, sonde_source *source) {
  sonde__root *self = calloc(1, sizeof *self);
  if (!self) return nullptr;
  const sonde__thread *thread = sonde__as_thread(frame->thread);
  self->shared_state = thread->shared_state;
  self->language = thread->language;
  self->context = thread->context;
  // Relaxed ordering is sufficient: `number` only has to be unique.
  self->number =
      atomic_fetch_add_explicit(&self->shared_state->root_count, 1, memory_order_relaxed);
  self->is_hidden = thread->hides_roots;
  atomic_init(&self->reference_count, 1);
  atomic_init(&self->pin_count, 1);

  sonde_source **sources = sonde_root_allocate(&self->base, sizeof(sonde_source *));
  if (!sources) {
    free(self);
    return nullptr;
  }
  sources[0] = source ? sonde_source_retain(source) : nullptr;
  atomic_init(&self->sources, sources);
  self->source_count = 1;
  return &self->base;
}

void *sonde_root_allocate(sonde_root *root, size_t size) {
  sonde__root *self = sonde__as_root(root);
  // Allocate at least one byte, because --instrument.verify could mistake the address of an empty
  // allocation for a pointer to the next node.
  if (size == 0 && self->shared_state->tracks_nodes) size = 1;
  size = (size + sizeof(void *) - 1) & -sizeof(void *);
  sonde__chunk *chunk = self->chunks;
  if (!chunk || chunk->capacity - chunk->used < size) {
    size_t capacity = chunk ? chunk->capacity + chunk->capacity / 2 : INITIAL_CHUNK_SIZE;
    if (capacity > MAX_CHUNK_SIZE) capacity = MAX_CHUNK_SIZE;
    if (capacity < size) capacity = size;
    chunk = calloc(1, sizeof *chunk + capacity);
    if (!chunk) return nullptr;
    chunk->capacity = capacity;
    chunk->next = self->chunks;
    self->chunks = chunk;
  }
  chunk->used += size;
  return chunk->bytes + chunk->used - size;
}

[[nodiscard]] static bool register_node(sonde_root *root, const sonde_node *node) {
  sonde__node_link *link = sonde_root_allocate(root, sizeof *link);
  if (!link) return false;
  *link = (sonde__node_link){sonde__as_root(root)->nodes, node};
  sonde__as_root(root)->nodes = link;
  return true;
}

void *sonde_node_new(sonde_root *root, const sonde_kind *kind, uint32_t start, uint32_t length) {
  sonde__root *self = sonde__as_root(root);
  // A branch node is preceded by the probe pointer that sonde__get_branch_probe reads.
  size_t prefix_size = kind->tags & SONDE_TAG_BRANCH ? sizeof(sonde_child) : 0;
  char *memory = sonde_root_allocate(root, prefix_size + kind->size);
  if (!memory) return nullptr;
  sonde_node *node = (sonde_node *)(memory + prefix_size);
  if (self->shared_state->tracks_nodes && !register_node(root, node)) return nullptr;
  *node = (sonde_node){
      .execute = kind->execute, .kind = kind, .start = start, .length = length, .tags = kind->tags};
  self->node_count++;
  return node;
}

bool sonde_children_init(sonde_root *root, sonde_children *list, sonde_node *const *nodes,
                         uint32_t count) {
  sonde_child *items = sonde_root_allocate(root, count * sizeof *items);
  if (!items) return false;
  for (uint32_t i = 0; i < count; i++) items[i].node = nodes[i];
  *list = (sonde_children){items, count};
  return true;
}

static sonde_source **load_source_array(const sonde_root *root) {
  // Pairs with the release store in sonde_root_add_source.
  return atomic_load_explicit(&sonde__as_root(root)->sources, memory_order_acquire);
}

uint16_t sonde_root_add_source(sonde_root *root, sonde_source *source) {
  sonde__root *self = sonde__as_root(root);
  uint32_t count = self->source_count;
  if (count == SONDE__WRAPPER_SOURCE) return 0;

  sonde_source **sources = load_source_array(root);
  if ((count & (count - 1)) == 0) { // the capacity is always a power of two
    sonde_source **new_sources = sonde_root_allocate(root, sizeof(sonde_source *) * count * 2);
    if (!new_sources) return 0;
    sources = memcpy(new_sources, sources, sizeof(sonde_source *) * count);
  }
  sources[count] = sonde_source_retain(source);
  atomic_store_explicit(&self->sources, sources,
                        memory_order_release); // pairs with load_source_array
  return (uint16_t)self->source_count++;
}

sonde_status sonde_root_publish(sonde_root *root, const sonde_root_info *info) {
  sonde__root *self = sonde__as_root(root);
  if (info->name) {
    size_t size = strlen(info->name) + 1;
    char *name = sonde_root_allocate(root, size);
    if (!name) return SONDE_NO_MEMORY;
    self->name = memcpy(name, info->name, size);
  }
  self->start = info->start;
  self->length = info->length;
  self->is_internal = info->is_internal;
  self->is_hidden |= info->is_hidden;
  *root = (sonde_root){
      .entry = self->shared_state->first_entry,
      .body = {info->body},
      .slot_count = info->slot_count,
      .parameter_count = info->parameter_count,
      .is_variadic = info->is_variadic,
      .calls_until_hot = self->shared_state->code.hotness_interval,
      .data = info->data,
  };

  const sonde__root_hooks *hooks = &self->shared_state->roots;
  self->is_published = true; // set before `on_publish` makes the root visible to other threads
  if (!hooks->on_publish || self->is_hidden) return SONDE_OK;
  sonde_status status = hooks->on_publish(hooks->data, root);
  if (status != SONDE_OK) self->is_published = false;
  return status;
}

static void free_tree(sonde__root *self) {
  for (const sonde__site_link *link = self->sites; link; link = link->next) {
    const sonde_call_site *site = link->site;
    for (size_t i = 0; i < sizeof site->targets / sizeof site->targets[0]; i++) {
      if (site->targets[i]) sonde__root_release(site->targets[i]);
    }
  }
  sonde_source **sources = load_source_array(&self->base);
  for (uint32_t i = 0; i < self->source_count; i++) sonde_source_release(sources[i]);
  while (self->chunks) {
    sonde__chunk *chunk = self->chunks;
    self->chunks = chunk->next;
    free(chunk);
  }
}

void sonde_root_unload(sonde_root *root) {
  sonde__root *self = sonde__as_root(root);
  sonde__shared_state *shared_state = self->shared_state;
  if (self->is_published && !self->is_hidden && shared_state->roots.on_unload) {
    shared_state->roots.on_unload(shared_state->roots.data, root);
  }
  pthread_mutex_lock(&shared_state->tree_lock);
  self->is_unloaded = true;
  pthread_mutex_unlock(&shared_state->tree_lock);
  if (shared_state->code.on_unload) shared_state->code.on_unload(shared_state->code.data, root);
  sonde__root_unpin(root);
}

void sonde__root_pin(sonde_root *root) {
  // Relaxed is sufficient: the root is loaded, so its tree cannot be freed concurrently.
  atomic_fetch_add_explicit(&sonde__as_root(root)->pin_count, 1, memory_order_relaxed);
}

void sonde__root_unpin(sonde_root *root) {
  sonde__root *self = sonde__as_root(root);
  // Pairs with the other decrements of `pin_count`, so that all reads of the tree happen before the
  // tree is freed.
  if (atomic_fetch_sub_explicit(&self->pin_count, 1, memory_order_acq_rel) > 1) return;
  free_tree(self);
  sonde__root_release(root);
}

sonde_root *sonde__root_retain(sonde_root *root) {
  // Relaxed is sufficient: the caller already holds a reference.
  atomic_fetch_add_explicit(&sonde__as_root(root)->reference_count, 1, memory_order_relaxed);
  return root;
}

void sonde__root_release(sonde_root *root) {
  sonde__root *self = sonde__as_root(root);
  // Pairs with the other decrements of `reference_count`, so that all reads of the root happen
  // before the root is freed.
  if (atomic_fetch_sub_explicit(&self->reference_count, 1, memory_order_acq_rel) == 1) free(self);
}

const char *sonde_root_name(const sonde_root *root) {
  return sonde__as_root(root)->name;
}

const sonde_language *sonde_root_language(const sonde_root *root) {
  return sonde__as_root(root)->language;
}

uint64_t sonde_root_number(const sonde_root *root) {
  return sonde__as_root(root)->number;
}

bool sonde_root_is_internal(const sonde_root *root) {
  return sonde__as_root(root)->is_internal;
}

static sonde_section make_section(const sonde_root *root, uint16_t source, uint32_t start,
                                  uint32_t length) {
  if (length == 0) return (sonde_section){};
  return (sonde_section){load_source_array(root)[source], start, length};
}

sonde_section sonde_root_section(const sonde_root *root) {
  const sonde__root *self = sonde__as_root(root);
  return make_section(root, 0, self->start, self->length);
}

sonde_section sonde_node_section(const sonde_root *root, const sonde_node *node) {
  return make_section(root, node->source, node->start, node->length);
}

sonde_node *sonde_child_node(const sonde_child *child) {
  sonde_node *node = sonde_child_get_raw_node(child);
  return node && sonde__is_wrapper(node)
             ? sonde_child_get_raw_node(&((sonde__wrapper *)node)->wrapped)
             : node;
}
