// Variable listing, assignment and expression evaluation. Scope variables and value members are
// both presented as name-value pairs.
#include "session.h"
#include <stdlib.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

// The number of times a name has occurred in the scope so far; used to number shadowed variables.
typedef struct name_occurrence {
  size_t count;
  UT_hash_handle hh;
  char name[];
} name_occurrence;

typedef struct variable_traversal {
  const sonde_frame *frame;
  sonde_scope_kind scope;
  size_t first, count, index;
  bool (*visit)(void *data, const char *name, sonde_value *value); // returns true to assign
  void *data;
  name_occurrence *occurrences;
  bool has_failed;
} variable_traversal;

// Increments and returns the occurrence count of `name`. Returns 0 on allocation failure.
static size_t count_occurrence(variable_traversal *self, const char *name) {
  name_occurrence *entry;
  size_t length = strlen(name);
  HASH_FIND(hh, self->occurrences, name, length, entry);
  if (entry) return ++entry->count;
  entry = malloc(sizeof *entry + length);
  if (!entry) return 0;
  memcpy(entry->name, name, length);
  HASH_ADD(hh, self->occurrences, name[0], length, entry);
  if (entry->hh.tbl) return entry->count = 1;
  free(entry);
  return 0;
}

static void clear_occurrences(variable_traversal *self) {
  name_occurrence *entry = self->occurrences;
  HASH_CLEAR(hh, self->occurrences);
  while (entry) {
    name_occurrence *next = entry->hh.next;
    free(entry);
    entry = next;
  }
}

static bool visit_listed_variable(void *data, sonde_variable *variable) {
  variable_traversal *self = data;
  if (variable->scope != self->scope) return false;
  size_t index = self->index++;
  if (index >= self->first && index - self->first >= self->count) return false;
  size_t occurrence_count = count_occurrence(self, variable->name);
  if (index < self->first) return false;
  if (occurrence_count == 1) return self->visit(self->data, variable->name, &variable->value);

  char *name;
  if (occurrence_count == 0 || asprintf(&name, "%s #%zu", variable->name, occurrence_count) < 0) {
    self->has_failed = true;
    return false;
  }
  bool is_assigned = self->visit(self->data, name, &variable->value);
  free(name);
  return is_assigned;
}

static bool visit_listed_member(void *data, sonde_member *member) {
  variable_traversal *self = data;
  char *name = nullptr;
  size_t length;
  FILE *out = open_memstream(&name, &length);
  if (out) sonde__format_member_name(self->frame, member, out);
  bool is_named = out && fclose(out) == 0;
  self->has_failed |= !is_named;
  bool is_assigned = is_named && self->visit(self->data, name, &member->value);
  free(name);
  return is_assigned;
}

static sonde_frame *get_current_frame(const sonde_suspension *suspension) {
  return ((const sonde__suspension *)suspension)->location->frame;
}

static void traverse_variables(variable_traversal *self, const sonde_suspension *suspension,
                               sonde_variable_container container) {
  sonde_frame *frame = get_current_frame(suspension);
  self->frame = frame;
  self->scope = container.scope;
  if (!container.frame) {
    sonde_value_visit_members(frame, container.value, self->first, self->count, visit_listed_member,
                              self);
  } else if (container.scope == SONDE_SCOPE_GLOBAL) {
    sonde_context_visit_globals(sonde_frame_context(frame), visit_listed_variable, self);
  } else {
    sonde_frame_visit_variables(container.frame->entry.frame, container.frame->node,
                                visit_listed_variable, self);
  }
  clear_occurrences(self);
}

sonde_value_info sonde_suspension_get_value_info(sonde_suspension *self,
                                                 sonde_variable_container container) {
  if (!container.frame) return sonde_value_get_info(get_current_frame(self), container.value);
  variable_traversal traversal = {};
  traverse_variables(&traversal, self, container);
  return (sonde_value_info){.type = "scope", .field_count = traversal.index};
}

typedef struct variable_reader {
  sonde_item_fn *visit;
  void *data;
} variable_reader;

static bool read_variable(void *data, const char *name, sonde_value *value) {
  const variable_reader *self = data;
  self->visit(self->data, name, *value);
  return false;
}

sonde_status sonde_suspension_list_variables(sonde_suspension *self,
                                             sonde_variable_container container, size_t first,
                                             size_t count, sonde_item_fn *visit, void *data) {
  variable_traversal traversal = {.first = first,
                                  .count = count,
                                  .visit = read_variable,
                                  .data = &(variable_reader){visit, data}};
  traverse_variables(&traversal, self, container);
  return traversal.has_failed ? SONDE_NO_MEMORY : SONDE_OK;
}

typedef struct assignment {
  const char *name;
  sonde_value value;
  bool is_found, has_value;
} assignment;

static bool assign_variable(void *data, const char *name, sonde_value *value) {
  assignment *self = data;
  if (self->is_found || strcmp(name, self->name) != 0) return false;
  self->is_found = true;
  self->has_value = value->type == self->value.type && value->bits == self->value.bits;
  *value = self->value;
  return true;
}

// A language silently ignores an assignment to a read-only variable, so a second traversal checks
// that the value was stored. Assigning null may remove a member, which counts as success.
sonde_status sonde_suspension_set_variable(sonde_suspension *self,
                                           sonde_variable_container container, const char *name,
                                           sonde_value value, sonde_error *error) {
  assignment first = {name, .value = value}, second = first;
  traverse_variables(
      &(variable_traversal){.count = SIZE_MAX, .visit = assign_variable, .data = &first}, self,
      container);
  if (!first.is_found)
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "unknown variable '%s'", name);
  traverse_variables(
      &(variable_traversal){.count = SIZE_MAX, .visit = assign_variable, .data = &second}, self,
      container);
  if (second.has_value || !second.is_found) return SONDE_OK;
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "variable '%s' is read-only", name);
}

char *sonde_suspension_format_value(sonde_suspension *self, sonde_value value, size_t width) {
  char *text = nullptr;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  if (!out) return nullptr;
  sonde__format_value(get_current_frame(self), value, width, out);
  if (fclose(out) == 0) return text;
  free(text);
  return nullptr;
}

sonde_status sonde__expression_new(const char *text, size_t length, sonde_source **out,
                                   sonde_error *error) {
  sonde_source_info info = {.name = "(eval)", .text = text, .length = length, .internal = true};
  return sonde_source_new(&info, out, error);
}

sonde_status sonde__evaluate_text(sonde_frame *frame, const sonde_node *node, const char *text,
                                  size_t length, const sonde_cancel *cancel, sonde_value *result,
                                  sonde_error *error) {
  sonde_source *source;
  sonde_status status = sonde__expression_new(text, length, &source, error);
  if (status != SONDE_OK) return status;
  status = sonde_frame_evaluate(frame, node, source, cancel, result, error);
  sonde_source_release(source);
  return status;
}

sonde_status sonde_suspension_evaluate_expression(sonde_suspension *self,
                                                  const sonde_suspension_frame *frame,
                                                  const char *text, const sonde_cancel *cancel,
                                                  sonde_value *result, sonde_error *error) {
  if (!frame && self->stack.count > 0) frame = &self->stack.frames[0];
  return sonde__evaluate_text(frame ? frame->entry.frame : get_current_frame(self),
                              frame ? frame->node : nullptr, text, strlen(text), cancel, result,
                              error);
}
