// Breakpoint requests. Each request replaces a complete set of breakpoints. A breakpoint whose
// arguments are unchanged is reused, which preserves its hit count and avoids invalidating compiled
// code.
#include "client.h"
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct breakpoint_description {
  sonde__client *client;
  json_t *json;
} breakpoint_description;

static void describe_breakpoint(void *data, const sonde_breakpoint_state *state) {
  breakpoint_description *self = data;
  self->json =
      json_pack("{s:I, s:b, s:s*, s:s*}", "id", (json_int_t)state->id, "verified", !state->problem,
                "message", state->problem, "reason", state->problem ? "pending" : nullptr);
  if (state->section.source)
    sonde__json_set_location(self->client, self->json, state->section, true);
}

void sonde__dap_on_breakpoint_bound(void *client, const sonde_breakpoint_state *state) {
  sonde__client *self = client;
  pthread_mutex_lock(&self->breakpoint_lock);
  // Send no event while the reader thread is setting breakpoints, because the response to its
  // request already includes `state`.
  if (!self->is_setting_breakpoints) {
    breakpoint_description description = {.client = self};
    describe_breakpoint(&description, state);
    sonde__send_event(self, "breakpoint",
                      json_pack("{s:s, s:o}", "reason", "changed", "breakpoint", description.json));
  }
  pthread_mutex_unlock(&self->breakpoint_lock);
}

// Parses the DAP `hitCondition` in `text` into `out`: "N" or "== N" (only the Nth hit), ">= N", ">
// N", or "% N" (every Nth hit). Returns false if `text` is invalid.
static bool parse_hit_condition(const char *text, sonde_breakpoint_info *out) {
  const char *comparison = text + strspn(text, " ");
  if (!*comparison) return true;
  size_t length = strspn(comparison, "=>%");
  const char *digits = comparison + length + strspn(comparison + length, " ");
  char *end;
  errno = 0;
  uint64_t count = strtoull(digits, &end, 10);
  if (!isdigit((unsigned char)*digits) || errno || end[strspn(end, " ")]) return false;

  if (length == 1 && *comparison == '>') {
    out->ignore_count = count;
    return true;
  }
  if (length == 1 && *comparison == '%') {
    out->period = count;
    return count > 0;
  }
  out->ignore_count = count - 1;
  out->is_one_shot = strncmp(comparison, "==", length) == 0;
  return count > 0 && (out->is_one_shot || strncmp(comparison, ">=", length) == 0);
}

// State for replacing one set of breakpoints.
typedef struct breakpoint_update {
  sonde__dap_request *request;
  sonde_breakpoint_kind kind;
  sonde__source_spec spec;
  json_t *old_entries, *new_entries; // arrays of {"id", "request"}
} breakpoint_update;

// Returns the integer member `key` of `object`, converted to a 1-based line or column number.
// `base` is the client's first number, 0 or 1. Returns 0 if the member is missing or out of range.
static uint32_t get_one_based_number(const json_t *object, const char *key, int base) {
  json_int_t number = sonde__json_get_integer(object, key, -1);
  return number >= base && number < INT32_MAX - 1 ? (uint32_t)(number - base + 1) : 0;
}

static uint32_t column_to_bytes(const breakpoint_update *self, uint32_t line, uint32_t column) {
  sonde_source *source =
      column ? sonde__load_source_spec(self->request->client, self->spec) : nullptr;
  if (!source) return column;
  sonde_section line_section = sonde_source_line(source, line);
  const char *text = sonde_source_describe(source)->text + line_section.start;
  size_t bytes = sonde__utf16_offset_to_bytes(text, line_section.length, column - 1);
  sonde_source_release(source);
  return (uint32_t)bytes + 1;
}

static sonde_status add_breakpoint(const breakpoint_update *self, const json_t *requested,
                                   uint32_t *id, sonde_error *error) {
  const sonde__client *client = self->request->client;
  const char *filter = sonde__json_get_string(requested, "filterId"),
             *message = sonde__json_get_string(requested, "logMessage");
  sonde_breakpoint_info info = {.kind = self->kind,
                                .source = self->spec.source,
                                .path = self->spec.path,
                                .line = get_one_based_number(requested, "line", client->line_base),
                                .function = sonde__json_get_string(requested, "name"),
                                .on_caught = filter && strcmp(filter, "caught") == 0,
                                .on_uncaught = filter && strcmp(filter, "uncaught") == 0,
                                .condition = sonde__json_get_string(requested, "condition"),
                                .message = message && *message ? message : nullptr};
  if (self->kind == SONDE_BREAK_AT_POSITION) {
    info.column = column_to_bytes(self, info.line,
                                  get_one_based_number(requested, "column", client->column_base));
  }
  const char *hit_condition = sonde__json_get_string(requested, "hitCondition");
  if (hit_condition && !parse_hit_condition(hit_condition, &info)) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "invalid hitCondition '%s'; expected N, >= N, > N or %% N",
                           hit_condition);
  }
  return sonde_breakpoint_add(client->debugger, &info, id, error);
}

// Removes the entry whose "request" equals `requested` from `old_entries`, and returns its
// breakpoint ID. Returns 0 if no entry matches.
static uint32_t reuse_breakpoint(const breakpoint_update *self, const json_t *requested) {
  for (size_t i = 0; i < json_array_size(self->old_entries); i++) {
    const json_t *entry = json_array_get(self->old_entries, i);
    if (!json_equal(json_object_get(entry, "request"), requested)) continue;
    uint32_t id = (uint32_t)sonde__json_get_integer(entry, "id", 0);
    json_array_remove(self->old_entries, i);
    return id;
  }
  return 0;
}

static json_t *set_breakpoint(const breakpoint_update *self, json_t *requested) {
  breakpoint_description description = {.client = self->request->client};
  sonde_error error = {};
  uint32_t id = reuse_breakpoint(self, requested);
  if (id || add_breakpoint(self, requested, &id, &error) == SONDE_OK) {
    json_array_append_new(self->new_entries,
                          json_pack("{s:I, s:O}", "id", (json_int_t)id, "request", requested));
    sonde_breakpoint_read(description.client->debugger, id, describe_breakpoint, &description);
  } else {
    description.json = json_pack("{s:b, s:s, s:o}", "verified", false, "reason", "failed",
                                 "message", sonde__string_to_json(sonde_error_message(&error)));
  }
  sonde_error_clear(&error);
  // An unbound breakpoint reports the requested line.
  if (!json_object_get(description.json, "line") &&
      json_is_integer(json_object_get(requested, "line"))) {
    json_object_set(description.json, "line", json_object_get(requested, "line"));
  }
  return description.json;
}

static void replace_breakpoints(breakpoint_update *self, const char *key, const json_t *requested) {
  sonde__client *client = self->request->client;
  self->old_entries = json_object_get(client->breakpoints, key);
  self->new_entries = json_array();
  json_t *results = json_array();
  pthread_mutex_lock(&client->breakpoint_lock);
  client->is_setting_breakpoints = true;
  for (size_t i = 0; i < json_array_size(requested); i++) {
    json_array_append_new(results, set_breakpoint(self, json_array_get(requested, i)));
  }
  for (size_t i = 0; i < json_array_size(self->old_entries); i++) {
    json_int_t id = sonde__json_get_integer(json_array_get(self->old_entries, i), "id", 0);
    sonde_breakpoint_remove(client->debugger, (uint32_t)id);
  }
  json_object_set_new_nocheck(client->breakpoints, key, self->new_entries);
  sonde__send_response(self->request, json_pack("{s:o}", "breakpoints", results));
  client->is_setting_breakpoints = false;
  pthread_mutex_unlock(&client->breakpoint_lock);
}

json_t *sonde__handle_set_breakpoints_request(sonde__dap_request *request) {
  breakpoint_update self = {request, .kind = SONDE_BREAK_AT_POSITION};
  if (!sonde__parse_source_spec(request, &self.spec)) return nullptr;
  char *key;
  if (asprintf(&key, "%p %s", (void *)self.spec.source, self.spec.path ? self.spec.path : "") < 0) {
    sonde__reject_request(request, "out of memory allocating the breakpoint set's key");
  } else {
    replace_breakpoints(&self, key, json_object_get(request->arguments, "breakpoints"));
    free(key);
  }
  free(self.spec.path);
  return nullptr;
}

json_t *sonde__handle_set_function_breakpoints_request(sonde__dap_request *request) {
  replace_breakpoints(&(breakpoint_update){request, .kind = SONDE_BREAK_AT_FUNCTION}, "functions",
                      json_object_get(request->arguments, "breakpoints"));
  return nullptr;
}

json_t *sonde__handle_set_exception_breakpoints_request(sonde__dap_request *request) {
  const json_t *filters = json_object_get(request->arguments, "filters");
  json_t *requested = json_array();
  for (size_t i = 0; i < json_array_size(filters); i++) {
    json_array_append_new(requested, json_pack("{s:O}", "filterId", json_array_get(filters, i)));
  }
  json_array_extend(requested, json_object_get(request->arguments, "filterOptions"));
  replace_breakpoints(&(breakpoint_update){request, .kind = SONDE_BREAK_AT_ERROR}, "errors",
                      requested);
  json_decref(requested);
  return nullptr;
}

// The breakpointLocations request

typedef struct location_collector {
  sonde__client *client;
  json_int_t first_line, first_column, last_line, last_column; // in the client's coordinates
  json_t *locations;                                           // sorted by line and column
} location_collector;

static int compare_location(const json_t *location, json_int_t line, json_int_t column) {
  json_int_t location_line = sonde__json_get_integer(location, "line", 0);
  json_int_t location_column = sonde__json_get_integer(location, "column", 0);
  if (location_line != line) return location_line < line ? -1 : 1;
  return (location_column > column) - (location_column < column);
}

static void add_location(void *data, const sonde_site *site) {
  const location_collector *self = data;
  json_t *location = json_object();
  sonde__json_set_location(self->client, location, site->section, false);
  if (compare_location(location, self->first_line, self->first_column) >= 0 &&
      compare_location(location, self->last_line, self->last_column) <= 0) {
    json_int_t line = sonde__json_get_integer(location, "line", 0);
    json_int_t column = sonde__json_get_integer(location, "column", 0);
    size_t index = json_array_size(self->locations);
    while (index > 0 &&
           compare_location(json_array_get(self->locations, index - 1), line, column) > 0)
      index--;
    if (index == 0 || !json_equal(json_array_get(self->locations, index - 1), location)) {
      json_array_insert(self->locations, index, location);
    }
  }
  json_decref(location);
}

json_t *sonde__handle_breakpoint_locations_request(sonde__dap_request *request) {
  const json_t *arguments = request->arguments;
  sonde__source_spec spec;
  if (!sonde__parse_source_spec(request, &spec)) return nullptr;
  json_int_t line = sonde__json_get_integer(arguments, "line", 0);
  location_collector self = {request->client,
                             line,
                             sonde__json_get_integer(arguments, "column", 0),
                             sonde__json_get_integer(arguments, "endLine", line),
                             sonde__json_get_integer(arguments, "endColumn", INT32_MAX),
                             json_array()};
  // On failure, `request->error` is set, so the client receives an error response.
  (void)sonde_debugger_visit_sites(self.client->debugger, spec.source, spec.path,
                                   SONDE_TAG_STATEMENT | SONDE_TAG_CALL, add_location, &self,
                                   &request->error);
  free(spec.path);
  return json_pack("{s:o}", "breakpoints", self.locations);
}
