#include "model.h"
#include <stdlib.h>

constexpr int MAX_NODES = 96;
constexpr int MAX_CHILDREN = 4;
constexpr int TEXT_SIZE = 1024;
constexpr int TOP_LEVEL_STEP_COUNT = 70;
constexpr int MAX_EVENTS = 20000;

typedef struct node {
  char name[8];
  sonde_tags tags; // 0 unless the node is a site
  int start, end;
  struct node *children[MAX_CHILDREN];
  int child_count;
  uint64_t counts[MAX_BINDINGS];
  int toggle_counts[MAX_BINDINGS]; // per binding; odd while the site is disabled
} node;

typedef struct model_tree {
  bool is_loaded;
  int activations;
  char text[TEXT_SIZE + 1];
  int text_length; // the remainder of `text` is padding for the sections of replacement nodes
  node nodes[MAX_NODES];
  int node_count;
} model_tree;

typedef struct binding {
  bool is_live;
  binding_kind kind;
  criteria criteria;
} binding;

static struct {
  uint64_t random_state;
  script *script;
  model_tree trees[ROOT_COUNT];
  binding bindings[MAX_BINDINGS];
  int binding_count, name_count, event_count;
  bool direction;
} model;

static int get_random_integer(int limit) {
  model.random_state = model.random_state * 6364136223846793005U + 1442695040888963407U;
  return (int)((model.random_state >> 33) % (uint64_t)limit);
}

// Filter matching and generation

static bool is_range_set(sonde_range range) {
  return range.end != 0;
}

static bool is_in_range(int number, sonde_range range) {
  return number >= range.first && number < range.end;
}

static bool matches_site(const binding *self, const model_tree *tree, const node *site) {
  const criteria *filter = &self->criteria;
  if (!self->is_live || !site->tags || (site->tags & filter->without_tags)) return false;
  if (filter->tags && !(site->tags & filter->tags)) return false;
  if (filter->root != ROOT_COUNT && tree != &model.trees[filter->root]) return false;

  bool on_lines = !is_range_set(filter->lines), on_offsets = !is_range_set(filter->offsets);
  for (int offset = 0, line = 1, column = 1; offset < site->end; offset++) {
    if (offset == site->start && is_range_set(filter->first_lines) &&
        !is_in_range(line, filter->first_lines))
      return false;
    if (offset == site->end - 1 && is_range_set(filter->last_columns) &&
        !is_in_range(column, filter->last_columns)) {
      return false;
    }
    if (offset >= site->start && is_in_range(line, filter->without_lines)) return false;
    on_lines |= offset >= site->start && is_in_range(line, filter->lines);
    on_offsets |= offset >= site->start && is_in_range(offset, filter->offsets);
    line += tree->text[offset] == '\n';
    column = tree->text[offset] == '\n' ? 1 : column + 1;
  }
  return on_lines && on_offsets;
}

static sonde_range generate_range(int limit) {
  if (get_random_integer(6) != 0) return (sonde_range){};
  int first = 1 + get_random_integer(limit);
  return (sonde_range){first, first + get_random_integer(limit)};
}

static criteria generate_criteria(void) {
  sonde_tags all = SONDE_TAG_ROOT | SONDE_TAG_STATEMENT | SONDE_TAG_EXPRESSION | SONDE_TAG_CALL |
                   SONDE_TAG_LOOP | SONDE_TAG_BRANCH;
  criteria result = {.tags = (sonde_tags)get_random_integer(1024) & all};
  result.without_tags =
      get_random_integer(4) == 0 ? (sonde_tags)(1 << get_random_integer(7)) & all : 0;
  result.lines = generate_range(8);
  result.first_lines = generate_range(8);
  result.without_lines = generate_range(5);
  result.offsets = generate_range(80);
  result.last_columns = generate_range(15);
  result.root = get_random_integer(4) == 0 ? get_random_integer(ROOT_COUNT) : ROOT_COUNT;
  return result;
}

// Tree generation

typedef struct writer {
  model_tree *tree;
  char text[TEXT_SIZE];
  int length, offset;
  int nodes_left;
  bool may_loop;
  node *old; // the replaced node, until it is inserted as a child
} writer;

// Returns the tags of the toy node that `letter` denotes. An 'x' node has no section, so the model
// gives it no tags.
static sonde_tags get_letter_tags(char letter) {
  return letter == 'x' ? 0 : toy_get_tags(letter);
}

static void append_text(writer *self, const char *text) {
  self->length = (int)(stpcpy(self->text + self->length, text) - self->text);
}

static char generate_letter(const writer *self) {
  static const char letters[] = "lsssssseeeeeccbbnx";
  if (get_random_integer(60) == 0) return 't';
  return letters[!self->may_loop + get_random_integer((int)sizeof letters - 1 - !self->may_loop)];
}

// Generates a random subtree whose top node is of type `letter`, and appends its source text to
// `self->text`. A call node calls only a root with a higher index, so guest code cannot recurse.
static node *generate_node(writer *self, char letter, int depth) {
  node *result = &self->tree->nodes[self->tree->node_count++];
  int root_index = (int)(self->tree - model.trees), callee = root_index + 1 + get_random_integer(2);
  *result = (node){.tags = get_letter_tags(letter), .start = self->offset + self->length};
  (void)snprintf(result->name, sizeof result->name, "%c%u%c", letter, (uint16_t)model.name_count++,
                 '0' + callee);
  append_text(self, result->name);
  int count = letter == 'c' || letter == 't' || depth == 3
                  ? 0
                  : get_random_integer(MAX_CHILDREN) + (depth == 0);
  while (result->child_count < count && self->nodes_left-- > 0) {
    append_text(self, result->child_count == 0 ? "(" : " ");
    if (get_random_integer(3) == 0) append_text(self, "\n");
    node *child = self->old;
    self->old = nullptr;
    if (child) append_text(self, "@");
    result->children[result->child_count++] =
        child ? child : generate_node(self, generate_letter(self), depth + 1);
  }
  if (result->child_count > 0) append_text(self, ")");
  result->end = self->offset + self->length;
  return result;
}

static void log_sections(const model_tree *tree, int first, char sign) {
  for (int b = 0; b < model.binding_count; b++) {
    if (model.bindings[b].kind != SECTIONS) continue;
    for (int i = first; i < tree->node_count; i++) {
      if (matches_site(&model.bindings[b], tree, &tree->nodes[i]))
        log_event("%d%c%s", b, sign, tree->nodes[i].name);
    }
  }
}

static void log_counts(int b, const model_tree *tree) {
  for (int i = 0; model.bindings[b].kind == COUNTER && i < tree->node_count; i++) {
    const node *site = &tree->nodes[i];
    if (matches_site(&model.bindings[b], tree, site))
      log_event("%s=%d", site->name, (int)site->counts[b]);
  }
}

// Script steps. Each try_* function applies a step to the model and records its parameters in
// `out`, if any, or returns false if the step is not applicable.

static bool try_load_root(step *out, model_tree *tree) {
  if (tree->is_loaded) return false;
  tree->is_loaded = true;
  tree->node_count = 0;
  writer text = {.tree = tree, .nodes_left = 14, .may_loop = true};
  generate_node(&text, 'r', 0);
  for (int i = 0; i < TEXT_SIZE; i++) tree->text[i] = i % 40 == 39 ? '\n' : ' ';
  memcpy(tree->text, text.text, (size_t)text.length);
  tree->text_length = text.length;
  out->text = format_string("%s", tree->text);
  log_sections(tree, 0, ':');
  return true;
}

static bool try_unload_root(model_tree *tree) {
  if (!tree->is_loaded || tree->activations > 0) return false;
  tree->is_loaded = false;
  log_sections(tree, 0, '~');
  for (int b = 0; b < model.binding_count; b++) log_counts(b, tree);
  return true;
}

static bool try_replace_node(step *out, model_tree *tree) {
  if (!tree->is_loaded || tree->node_count > MAX_NODES - 8 || tree->text_length > TEXT_SIZE - 100)
    return false;
  node *parent = &tree->nodes[0], **slot;
  if (parent->child_count == 0) return false;
  do {
    slot = &parent->children[get_random_integer(parent->child_count)];
    parent = *slot;
  } while (parent->child_count > 0 && get_random_integer(2));

  int first = tree->node_count;
  writer text = {.tree = tree,
                 .offset = tree->text_length,
                 .nodes_left = 4,
                 .old = get_random_integer(2) ? *slot : nullptr};
  out->name = format_string("%s", (*slot)->name);
  *slot = generate_node(&text, generate_letter(&text), 1);
  out->text = format_string("%s", text.text);
  out->offset = (uint32_t)tree->text_length;
  tree->text_length += text.length;
  log_sections(tree, first, ':');
  return true;
}

static bool try_attach_binding(step *out) {
  if (model.binding_count == MAX_BINDINGS) return false;
  out->kind = (binding_kind)get_random_integer(BINDING_KIND_COUNT);
  out->criteria = generate_criteria();
  out->target_index = model.binding_count;
  model.bindings[model.binding_count++] = (binding){true, out->kind, out->criteria};
  return true;
}

static bool is_listener_or_factory(const binding *self) {
  return self->kind == LISTENER || self->kind == FACTORY;
}

static bool try_update_binding(step *out) {
  if (model.binding_count == 0) return false;
  int b = out->target_index = get_random_integer(model.binding_count);
  binding *self = &model.bindings[b];
  if (!self->is_live) return false;
  if (out->operation == DISPOSE) self->is_live = false;
  if (out->operation != REARM) return out->operation == DISPOSE;
  for (model_tree *tree = model.trees; tree < model.trees + ROOT_COUNT; tree++) {
    for (int i = 0; i < tree->node_count; i++)
      tree->nodes[i].toggle_counts[b] += tree->nodes[i].toggle_counts[b] % 2;
  }
  return is_listener_or_factory(self);
}

static void add_step(step new_step) {
  if (model.script->count == MAX_STEPS) abort();
  model.script->steps[model.script->count++] = new_step;
}

static void generate_step(int event) {
  static const operation operations[] = {LOAD,    LOAD,    LOAD,    UNLOAD,  ATTACH, ATTACH,
                                         DISPOSE, DISPOSE, DISPOSE, REPLACE, REARM};
  step new_step = {.event = event,
                   .operation =
                       operations[get_random_integer(sizeof operations / sizeof operations[0])]};
  new_step.target_index = get_random_integer(ROOT_COUNT);
  model_tree *tree = &model.trees[new_step.target_index];
  bool is_applied;
  switch (new_step.operation) {
  case LOAD: is_applied = try_load_root(&new_step, tree); break;
  case UNLOAD: is_applied = try_unload_root(tree); break;
  case REPLACE: is_applied = try_replace_node(&new_step, tree); break;
  case ATTACH: is_applied = try_attach_binding(&new_step); break;
  default: is_applied = try_update_binding(&new_step); break;
  }
  if (is_applied) add_step(new_step);
}

// Reference interpreter

static void deliver_event(int b, node *site, char sign, bool has_failed) {
  log_event("%d%c%s%s", b, sign, site->name, has_failed ? "!error" : "");
  int event = ++model.event_count, random_value = get_random_integer(150);
  if (random_value < 2) generate_step(event);
  if (random_value != 2) return;
  site->toggle_counts[b]++;
  add_step((step){.event = event, .operation = SWITCH_OFF});
}

static bool run_tree(model_tree *tree);

// Interprets `self` and logs the expected events. Returns false if the node raises an error.
static bool run_node(model_tree *tree, node *self) {
  // Each binding's `toggle_counts` value at the enter event, or -1 if the binding receives no
  // events for this execution of the node.
  int enter_toggle_counts[MAX_BINDINGS], count = model.binding_count;
  for (int b = 0; b < count; b++) {
    bool is_active =
        matches_site(&model.bindings[b], tree, self) && self->toggle_counts[b] % 2 == 0;
    self->counts[b] += is_active;
    enter_toggle_counts[b] =
        is_active && is_listener_or_factory(&model.bindings[b]) ? self->toggle_counts[b] : -1;
  }
#define IS_RECEIVING(b) \
  (model.bindings[b].is_live && enter_toggle_counts[b] == self->toggle_counts[b])
  for (int b = 0; b < count; b++) {
    if (IS_RECEIVING(b)) deliver_event(b, self, '+', false);
  }

  char letter = self->name[0];
  for (int b = 0; letter == 'b' && b < count; b++) {
    if (IS_RECEIVING(b)) log_event("%d%c%s", b, model.direction ? 'T' : 'F', self->name);
  }
  int iteration_count = letter == 'l' ? TOY_ITERATION_COUNT : letter != 'b' || model.direction;
  int callee = self->name[strlen(self->name) - 1] - '0';
  bool ok = letter == 'c' && callee < ROOT_COUNT ? run_tree(&model.trees[callee]) : letter != 't';
  for (int i = 0; ok && i < iteration_count * self->child_count; i++) {
    ok = run_node(tree, self->children[i % self->child_count]);
  }

  for (int b = count; b-- > 0;) {
    if (IS_RECEIVING(b)) deliver_event(b, self, '-', !ok);
  }
  return ok;
}

static bool run_tree(model_tree *tree) {
  if (!tree->is_loaded) return true;
  tree->activations++;
  bool ok = run_node(tree, &tree->nodes[0]);
  tree->activations--;
  return ok;
}

// Runs a random root up to six times, which triggers its compilation for some seeds.
static void run_random_tree(void) {
  int root = get_random_integer(ROOT_COUNT);
  for (int runs = 1 + get_random_integer(6); runs > 0 && model.event_count < MAX_EVENTS; runs--) {
    if (!model.trees[root].is_loaded) return;
    model.direction = get_random_integer(3) != 0;
    add_step((step){.operation = RUN, .target_index = root, .direction = model.direction});
    log_event(run_tree(&model.trees[root]) ? "ok" : "failed");
  }
}

void model_generate_script(script *out, uint64_t seed) {
  memset(&model, 0, sizeof model);
  model.random_state = seed;
  model.script = out;
  out->count = 0;
  for (int i = 0; i < TOP_LEVEL_STEP_COUNT; i++) {
    if (get_random_integer(3) == 0) {
      run_random_tree();
    } else {
      generate_step(0);
    }
  }
  // Unload the remaining roots, which logs their final counts.
  for (int root = 0; root < ROOT_COUNT; root++) {
    if (try_unload_root(&model.trees[root]))
      add_step((step){.operation = UNLOAD, .target_index = root});
  }
}
