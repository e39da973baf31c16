#include "toy.h"
#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

constexpr uint32_t MAX_CHILDREN = 32;
constexpr uint32_t SLOT_COUNT = 16;

enum { TYPE_STRING = SONDE_FIRST_LANGUAGE_TYPE, TYPE_ROOT };

extern const sonde_module toy_module;
toy_settings toy;

// A root's `data`, and its entry in the context's root list. List operations on adjacent entries
// modify this struct, so it cannot be allocated in the root's arena.
typedef struct loaded_root {
  sonde_root *root;
  struct loaded_root **list, *prev, *next;
} loaded_root;

// Guards the root list of every context.
static pthread_mutex_t root_list_mutex = PTHREAD_MUTEX_INITIALIZER;
static thread_local sonde_root *latest_root;

typedef struct parser {
  sonde_root *root;
  const char *text, *cursor;
  uint32_t offset; // offset of `text` in the source
  uint32_t loop_depth;
  sonde_node *old_node; // the node that `@` refers to
  bool has_failed;      // set on allocation failure
} parser;

static toy_node *build_node(parser *self, const sonde_kind *kind, sonde_node *const *children,
                            uint32_t count) {
  toy_node *node = sonde_node_new(self->root, kind, 0, 0);
  if (node && sonde_children_init(self->root, &node->children, children, count)) return node;
  self->has_failed = true;
  return nullptr;
}

// Builds a node of `kind` with `child` as its only child. `child` has no source section.
static toy_node *build_parent_node(parser *self, const sonde_kind *kind, sonde_node *child) {
  self->has_failed |= !child;
  return child ? build_node(self, kind, &child, 1) : nullptr;
}

static toy_node *build_node_for_word(parser *self, const char *word, sonde_node *const *children,
                                     uint32_t count) {
  const sonde_kind *kind = &toy_list;
  if (*word == 'b') kind = &toy_branch;
  if (*word == 'a') kind = &toy_assume;
  if (*word == 'h') kind = &toy_hook;
  if (*word == 't') kind = &toy_throw;
  if (*word == 'c') kind = &toy_call;
  if (*word == 'l') kind = &toy_iteration;
  toy_node *node = build_node(self, kind, children, count);
  if (!node) return nullptr;
  node->number =
      *word == 'l' ? self->loop_depth : (uint32_t)strtoul(word + 1, nullptr, 10) % TOY_MAX_CALLEES;
  if (*word == 'f') sonde_node_fuse(self->root, &node->base, &toy_fused, SONDE_TAG_EXPRESSION);
  if (*word == 'c') return build_parent_node(self, &toy_list, &node->base);
  if (*word != 'l') return node;
  node = build_parent_node(self, &toy_loop, sonde_loop_new(self->root, &node->base, SLOT_COUNT));
  if (node) node->number = self->loop_depth;
  return node;
}

sonde_tags toy_get_tags(char letter) {
  switch (letter) {
  case 'r': return SONDE_TAG_ROOT;
  case 'e': return SONDE_TAG_EXPRESSION;
  case 'l': return SONDE_TAG_STATEMENT | SONDE_TAG_LOOP;
  case 'c': return SONDE_TAG_STATEMENT | SONDE_TAG_CALL;
  case 'b': return SONDE_TAG_STATEMENT | SONDE_TAG_BRANCH;
  case 'o': return SONDE_FIRST_OWN_TAG;
  case 'n': return 0;
  default: return SONDE_TAG_STATEMENT;
  }
}

static sonde_node *parse_node(parser *self) {
  const char *word = self->cursor++;
  if (*word == '@') return self->old_node;
  while (isalnum(*self->cursor)) self->cursor++;
  size_t word_length = (size_t)(self->cursor - word);

  sonde_node *children[MAX_CHILDREN];
  uint32_t count = 0;
  if (*self->cursor == '(') {
    self->loop_depth += *word == 'l';
    self->cursor++;
    while (*(self->cursor += strspn(self->cursor, " \n")) != ')')
      children[count++] = parse_node(self);
    self->cursor++;
    self->loop_depth -= *word == 'l';
  }

  toy_node *node = build_node_for_word(self, word, children, count);
  if (!node) return nullptr;
  memcpy(node->name, word, word_length);
  node->base.tags = toy_get_tags(*word);
  node->base.start = self->offset + (uint32_t)(word - self->text);
  node->base.length = *word == 'x' ? 0 : (uint32_t)(self->cursor - word);
  if (*word == 'i') {
    node->base.source = sonde_root_add_source(self->root, toy.inner_source);
    node->base.start = 0;
    node->base.length = 1;
  }
  return &node->base;
}

sonde_value toy_raise_error(sonde_frame *frame, sonde_slot *, const char *message) {
  static thread_local char message_copy[400];
  (void)snprintf(message_copy, sizeof message_copy, "%s", message);
  return sonde_raise(frame, sonde_pointer(TYPE_STRING, message_copy), false);
}

static sonde_value parse_program(sonde_frame *base, sonde_source *source) {
  const sonde_value out_of_memory =
      sonde_complete(SONDE_ERROR, sonde_pointer(TYPE_STRING, "out of memory"));
  const char *text = sonde_source_describe(source)->text;
  parser self = {.root = sonde_root_new(base, source), .text = text, .cursor = text};
  if (!self.root) return out_of_memory;
  toy_node *body = (toy_node *)parse_node(&self);
  loaded_root *entry = malloc(sizeof *entry);
  sonde_status status = SONDE_NO_MEMORY;
  if (entry && !self.has_failed) {
    *entry = (loaded_root){.root = self.root, .list = sonde_state(base)};
    sonde_root_info info = {.name = body->name,
                            .length = body->base.length,
                            .body = &body->base,
                            .slot_count = SLOT_COUNT,
                            .data = entry};
    if (toy.before_publishing) toy.before_publishing(self.root, &info);
    status = sonde_root_publish(self.root, &info);
  }
  if (status != SONDE_OK) {
    sonde_root_unload(self.root);
    free(entry);
    return out_of_memory;
  }
  pthread_mutex_lock(&root_list_mutex);
  DL_APPEND(*entry->list, entry);
  pthread_mutex_unlock(&root_list_mutex);
  latest_root = self.root;
  return sonde_pointer(TYPE_ROOT, self.root);
}

sonde_root *toy_get_latest_root(void) {
  return latest_root;
}

void toy_unload_root(sonde_root *root) {
  loaded_root *entry = root->data;
  pthread_mutex_lock(&root_list_mutex);
  DL_DELETE(*entry->list, entry);
  pthread_mutex_unlock(&root_list_mutex);
  sonde_root_unload(root);
  free(entry);
}

static sonde_child *find_child(sonde_child *child, const char *name) {
  toy_node *node = (toy_node *)sonde_child_node(child);
  if (node->base.kind->fields[0].type == SONDE_FIELD_CHILD) { // a framework loop node
    return find_child((sonde_child *)((char *)node + node->base.kind->fields[0].offset), name);
  }
  sonde_child *found = strcmp(node->name, name) == 0 ? child : nullptr;
  for (uint32_t i = 0; !found && i < node->children.count; i++) {
    found = find_child(&node->children.items[i], name);
  }
  return found;
}

sonde_child *toy_find_child(sonde_root *root, const char *name) {
  return find_child(&root->body, name);
}

sonde_node *toy_build_tree(sonde_root *root, const char *text, uint32_t offset,
                           sonde_node *old_node) {
  // Start `loop_depth` at SLOT_COUNT / 2, so that the new loops' counter slots are unlikely to
  // overlap with those of the original tree.
  parser self = {.root = root,
                 .text = text,
                 .cursor = text,
                 .offset = offset,
                 .loop_depth = SLOT_COUNT / 2,
                 .old_node = old_node};
  sonde_node *node = parse_node(&self);
  return self.has_failed ? nullptr : node;
}

sonde_status toy_replace_node(sonde_root *root, const char *name, const char *text,
                              uint32_t offset) {
  sonde_root_begin_change(root);
  sonde_child *child = toy_find_child(root, name);
  sonde_node *node = toy_build_tree(root, text, offset, sonde_child_node(child));
  sonde_status status = node ? sonde_root_replace(root, child, node) : SONDE_NO_MEMORY;
  sonde_root_end_change(root);
  return status;
}

static sonde_value create_state(sonde_frame *) {
  return sonde_null();
}

static void destroy_state(void *state) {
  loaded_root **list = state;
  while (*list) toy_unload_root((*list)->root);
}

static sonde_value run_main_function(sonde_frame *base, sonde_value function,
                                     const sonde_arguments *) {
  return sonde_call_with(base, sonde_as_pointer(function), function, nullptr, 0);
}

static void display_value(void *, sonde_value value, FILE *out) {
  (void)fputs(value.type == TYPE_STRING ? sonde_as_pointer(value) : "null", out);
}

const sonde_language toy_language = {
    .id = "toy",
    .abi = SONDE_LANGUAGE_ABI,
    .extension = ".toy",
    .mime_type = "text/x-toy",
    .tags = SONDE_TAG_ROOT | SONDE_TAG_STATEMENT | SONDE_TAG_EXPRESSION | SONDE_TAG_CALL |
            SONDE_TAG_LOOP | SONDE_TAG_BRANCH,
    .own_tags = (const char *const[]){"odd", nullptr},
    .is_thread_safe = true,
    .module = &toy_module,
    .state_size = sizeof(loaded_root *),
    .create = create_state,
    .destroy = destroy_state,
    .parse = parse_program,
    .run = run_main_function,
    .display = display_value,
    .raise_error = toy_raise_error,
};
