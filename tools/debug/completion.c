// Lookup and completion of member paths such as "a.b.c", for editor hovers and tab completion.
// Neither operation may run guest code, so both compare path components with the names that
// sonde_suspension_list_variables reports.
#include "session.h"
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char separators[] = ".:";

static bool is_identifier_character(char c) {
  return isalnum((unsigned char)c) || c == '_' || (c & 0x80);
}

// Visits the fields of `*owner`, or the variables of every scope if `owner` is nullptr. On
// allocation failure, some fields or variables are omitted.
static void list_visible_variables(sonde_suspension *suspension,
                                   const sonde_suspension_frame *frame, const sonde_value *owner,
                                   sonde_item_fn *visit, void *data) {
  if (owner) {
    sonde_variable_container members = {.value = *owner};
    (void)sonde_suspension_list_variables(
        suspension, members, sonde_suspension_get_value_info(suspension, members).element_count,
        SIZE_MAX, visit, data);
    return;
  }
  // placeholder; the global scope ignores its frame
  static const sonde_suspension_frame empty_frame;
  for (sonde_scope_kind scope = frame ? 0 : SONDE_SCOPE_GLOBAL; scope <= SONDE_SCOPE_GLOBAL;
       scope++) {
    sonde_variable_container variables = {frame ? frame : &empty_frame, .scope = scope};
    (void)sonde_suspension_list_variables(suspension, variables, 0, SIZE_MAX, visit, data);
  }
}

typedef struct variable_search {
  const char *name;
  size_t length;
  bool is_found;
  sonde_value value;
} variable_search;

static void match_variable_name(void *data, const char *name, sonde_value value) {
  variable_search *self = data;
  if (self->is_found || strncmp(name, self->name, self->length) != 0 || name[self->length]) return;
  self->is_found = true;
  self->value = value;
}

static bool resolve_path(sonde_suspension *suspension, const sonde_suspension_frame *frame,
                         const char *path, const char *end, sonde_value *out) {
  for (const char *cursor = path; cursor <= end;) {
    variable_search component = {cursor, .length = strcspn(cursor, separators)};
    list_visible_variables(suspension, frame, cursor == path ? nullptr : out, match_variable_name,
                           &component);
    if (!component.is_found) return false;
    *out = component.value;
    cursor += component.length + 1;
  }
  return true;
}

bool sonde_suspension_find_variable(sonde_suspension *self, const sonde_suspension_frame *frame,
                                    const char *path, sonde_value *out) {
  return resolve_path(self, frame, path, path + strlen(path), out);
}

typedef struct completion {
  const char *prefix;
  sonde_item_fn *visit;
  void *data;
} completion;

static void filter_completion(void *data, const char *name, sonde_value value) {
  const completion *self = data;
  const char *end = name;
  while (is_identifier_character(*end)) end++;
  if (!*end && strncmp(name, self->prefix, strlen(self->prefix)) == 0) {
    self->visit(self->data, name, value);
  }
}

size_t sonde_suspension_list_completions(sonde_suspension *self,
                                         const sonde_suspension_frame *frame, const char *text,
                                         sonde_item_fn *visit, void *data) {
  const char *word = text + strlen(text);
  while (word > text && is_identifier_character(word[-1])) word--;
  const char *path = word;
  while (path - text >= 2 && strchr(separators, path[-1]) && is_identifier_character(path[-2])) {
    do path--;
    while (path > text && is_identifier_character(path[-1]));
  }
  sonde_value owner;
  if (path == word || resolve_path(self, frame, path, word - 1, &owner)) {
    list_visible_variables(self, frame, path == word ? nullptr : &owner, filter_completion,
                           &(completion){word, visit, data});
  }
  return (size_t)(word - text);
}
