// Conversion of sources and positions to and from the client's representation. A file is identified
// by its path on the client's machine. Any other source has a `sourceReference`, which the client
// uses to request its text.
#include "client.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// UTF-16 column conversion

static size_t get_utf16_width(char byte) {
  if ((byte & 0xC0) == 0x80) return 0;
  return (byte & 0xF8) == 0xF0 ? 2 : 1;
}

static size_t count_utf16_units(const char *bytes, size_t length) {
  size_t unit_count = 0;
  for (size_t i = 0; i < length; i++) unit_count += get_utf16_width(bytes[i]);
  return unit_count;
}

size_t sonde__utf16_offset_to_bytes(const char *bytes, size_t length, json_int_t unit_count) {
  size_t count = 0;
  while (count < length && (unit_count > 0 || get_utf16_width(bytes[count]) == 0)) {
    unit_count -= (json_int_t)get_utf16_width(bytes[count++]);
  }
  return count;
}

// Path mapping

// Returns a copy of `path` with its prefix mapped: finds the first mapping whose `from_key`
// directory contains `path`, and replaces that directory with the mapping's `to_key` directory. The
// caller holds the client lock and frees the result.
static char *map_path(const sonde__client *self, const char *path, const char *from_key,
                      const char *to_key) {
  for (size_t i = 0; i < json_array_size(self->mappings); i++) {
    const json_t *mapping = json_array_get(self->mappings, i);
    const char *old_root = sonde__json_get_string(mapping, from_key),
               *new_root = sonde__json_get_string(mapping, to_key);
    if (!old_root || !new_root || !*old_root || !*new_root) continue;
    size_t length = strlen(old_root) - (old_root[strlen(old_root) - 1] == '/');
    if (strncmp(path, old_root, length) != 0 || path[length] != '/') continue;
    char *mapped;
    int root_length = (int)strlen(new_root) - (new_root[strlen(new_root) - 1] == '/');
    return asprintf(&mapped, "%.*s%s", root_length, new_root, path + length) < 0 ? nullptr : mapped;
  }
  return strdup(path);
}

// Maps `client_path` to a path on the server's machine. Also records `client_path`, which may
// contain symbolic links, in `self->aliases`, so that later messages use the client's name for the
// file.
static char *resolve_client_path(sonde__client *self, const char *client_path) {
  pthread_mutex_lock(&self->lock);
  char *path = map_path(self, client_path, "localRoot", "remoteRoot");
  char *real_path = path && *client_path == '/' ? realpath(path, nullptr) : nullptr;
  if (real_path) json_object_set_new_nocheck(self->aliases, real_path, json_string(client_path));
  pthread_mutex_unlock(&self->lock);
  free(real_path);
  return path;
}

// Returns the DAP `Source` object for the file at `path`. The caller holds the client lock.
static json_t *describe_file(const sonde__client *self, const char *path) {
  const char *alias = sonde__json_get_string(self->aliases, path);
  char *client_path = alias ? strdup(alias) : map_path(self, path, "remoteRoot", "localRoot");
  json_t *json = client_path
                     ? json_pack("{s:o, s:o}", "name", sonde__string_to_json(basename(client_path)),
                                 "path", sonde__string_to_json(client_path))
                     : nullptr;
  free(client_path);
  return json;
}

// Returns the `sourceReference` of `source`, assigning one on first use, or 0 on allocation
// failure. The caller holds the client lock.
static json_int_t get_source_reference(sonde__client *self, sonde_source *source) {
  for (size_t i = self->sources.count; i > 0; i--) {
    if (self->sources.items[i - 1] == source) return (json_int_t)i;
  }
  if (!sonde_array_push(&self->sources, sonde_source_retain(source))) return 0;
  return (json_int_t)self->sources.count;
}

static json_t *describe_source(sonde__client *self, sonde_source *source) {
  const sonde_source_info *info = sonde_source_describe(source);
  pthread_mutex_lock(&self->lock);
  json_t *json = info->path ? describe_file(self, info->path)
                            : json_pack("{s:o, s:I}", "name", sonde__string_to_json(info->name),
                                        "sourceReference", get_source_reference(self, source));
  pthread_mutex_unlock(&self->lock);
  return json;
}

void sonde__json_set_location(sonde__client *self, json_t *object, sonde_section section,
                              bool includes_source) {
  sonde_position position = sonde_section_first(section);
  const char *line =
      sonde_source_describe(section.source)->text + section.start - (position.column - 1);
  json_int_t unit_count = (json_int_t)count_utf16_units(line, position.column - 1);
  json_object_set_new(object, "line",
                      json_integer((json_int_t)position.line - 1 + self->line_base));
  json_object_set_new(object, "column", json_integer(unit_count + self->column_base));
  if (includes_source) json_object_set_new(object, "source", describe_source(self, section.source));
}

bool sonde__parse_source_spec(sonde__dap_request *request, sonde__source_spec *out) {
  sonde__client *self = request->client;
  const json_t *source = json_object_get(request->arguments, "source");
  json_int_t reference = sonde__json_get_integer(
      source, "sourceReference", sonde__json_get_integer(request->arguments, "sourceReference", 0));
  const char *path = sonde__json_get_string(source, "path");
  *out = (sonde__source_spec){};
  if (reference > 0) {
    pthread_mutex_lock(&self->lock);
    if ((size_t)reference <= self->sources.count) out->source = self->sources.items[reference - 1];
    pthread_mutex_unlock(&self->lock);
  } else if (path) {
    out->path = resolve_client_path(self, path);
  }
  if (reference > 0 && !out->source) {
    sonde__reject_request(request, "unknown 'sourceReference' %" JSON_INTEGER_FORMAT, reference);
  } else if (!out->source && !out->path) {
    sonde__reject_request(request, "'source' has no valid 'path' or 'sourceReference'");
  }
  return out->source || out->path;
}

static void retain_site_source(void *data, const sonde_site *site) {
  sonde_source **found = (sonde_source **)data;
  sonde_source *source = sonde_source_retain(site->section.source);
  sonde_source_release(*found);
  *found = source;
}

typedef struct source_request {
  const char *path;
  sonde_source **out;
} source_request;

// Reads the file of the source_request `data`. Runs in a private descriptor table, because guest
// code may concurrently close descriptors in the program's table.
static int read_source(void *data) {
  const source_request *request = data;
  return sonde_source_read(request->path, request->out, nullptr) == SONDE_OK ? 0 : EIO;
}

sonde_source *sonde__load_source_spec(sonde__client *self, sonde__source_spec spec) {
  if (spec.source) return sonde_source_retain(spec.source);
  sonde_source *found = nullptr;
  // If the query or the read fails, `found` stays nullptr.
  (void)sonde_debugger_visit_sites(self->debugger, nullptr, spec.path, SONDE_TAG_ROOT,
                                   retain_site_source, (void *)&found, nullptr);
  struct stat file; // read only regular files: a FIFO or device could block the reader thread
  if (!found && stat(spec.path, &file) == 0 && S_ISREG(file.st_mode)) {
    source_request request = {spec.path, &found};
    (void)sonde_descriptor_table_call(self->descriptors, read_source, &request);
  }
  return found;
}

// Requests and events

json_t *sonde__handle_source_request(sonde__dap_request *request) {
  sonde__source_spec spec;
  if (!sonde__parse_source_spec(request, &spec)) return nullptr;
  sonde_source *source = sonde__load_source_spec(request->client, spec);
  if (!source)
    sonde__reject_request(request, "source '%s' is not loaded and its file cannot be read",
                          spec.path);
  free(spec.path);
  if (!source) return nullptr;
  const sonde_source_info *info = sonde_source_describe(source);
  json_t *body = json_pack("{s:o}", "content", sonde__bytes_to_json(info->text, info->length));
  sonde_source_release(source);
  return body;
}

typedef struct source_collector {
  sonde__client *client;
  json_t *visited, *sources;
} source_collector;

static void add_source(void *data, const sonde_site *site) {
  const source_collector *self = data;
  char address[32];
  (void)snprintf(address, sizeof address, "%p", (void *)site->section.source);
  const char *path = sonde_source_describe(site->section.source)->path,
             *key = path ? path : address;
  if (json_object_get(self->visited, key)) return;
  json_object_set_new_nocheck(self->visited, key, json_true());
  json_array_append_new(self->sources, describe_source(self->client, site->section.source));
}

json_t *sonde__handle_loaded_sources_request(sonde__dap_request *request) {
  source_collector self = {request->client, json_object(), json_array()};
  // On failure, `request->error` is set, so the client receives an error response.
  (void)sonde_debugger_visit_sites(self.client->debugger, nullptr, nullptr, SONDE_TAG_ROOT,
                                   add_source, &self, &request->error);
  json_decref(self.visited);
  return json_pack("{s:o}", "sources", self.sources);
}

// Sends a `loadedSource` event only for a source with a path: assigning a `sourceReference` would
// retain every source that the program loads from a string.
void sonde__dap_on_source_load(void *client, const sonde_event *, sonde_source *source) {
  if (!sonde_source_describe(source)->path) return;
  sonde__send_event(
      client, "loadedSource",
      json_pack("{s:s, s:o}", "reason", "new", "source", describe_source(client, source)));
}
