#include "compiler/dump/dumper.h"
#include "compiler/dump/graph_encoder.h"
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static const sonde__dump_format *const formats[SONDE__FORMAT_COUNT] = {
    &sonde__bgv_format, &sonde__xml_format, &sonde__cfg_format, &sonde__text_format,
    &sonde__dot_format};

static sonde_status select_format(sonde__dumper *self, const char *name, size_t length,
                                  sonde_error *error) {
  for (size_t i = 0; i < SONDE__FORMAT_COUNT; i++) {
    if (strlen(formats[i]->name) != length || memcmp(formats[i]->name, name, length) != 0) continue;
    self->is_format_selected[i] = true;
    if (formats[i]->supports_viewer || !self->settings->viewer || self->settings->dump) {
      return SONDE_OK;
    }
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "--dump.viewer takes bgv or xml, not %s",
                           formats[i]->name);
  }
  return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                         "--dump.format takes bgv|xml|cfg|text|dot, not '%.*s'", (int)length, name);
}

static sonde_status select_graph_type(sonde__dumper *self, const char *name, size_t length,
                                      sonde_error *error) {
  static const char *const names[] = {[SONDE_GRAPH_TREE] = "tree",
                                      [SONDE_GRAPH_CALLS] = "calls",
                                      [SONDE_GRAPH_IR] = "ir",
                                      [SONDE_GRAPH_CODE] = "code"};
  for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
    if (strlen(names[i]) != length || memcmp(names[i], name, length) != 0) continue;
    self->graph_types |= 1U << i;
    return SONDE_OK;
  }
  return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                         "--dump.graphs takes tree|calls|ir|code, not '%.*s'", (int)length, name);
}

typedef sonde_status select_item_fn(sonde__dumper *self, const char *name, size_t length,
                                    sonde_error *error);

// Calls `select_item` for each item of the comma-separated `list`, until one fails.
static sonde_status parse_option_list(sonde__dumper *self, const char *list,
                                      select_item_fn *select_item, sonde_error *error) {
  for (const char *name = list;; name++) {
    size_t length = strcspn(name, ",");
    sonde_status status = select_item(self, name, length, error);
    name += length;
    if (status != SONDE_OK || !*name) return status;
  }
}

sonde_status sonde__dumper_init(sonde__dumper *self, const sonde__tier_settings *settings,
                                sonde_error *error) {
  *self = (sonde__dumper){.settings = settings, .has_viewer = settings->viewer != nullptr};
  if (settings->viewer && !sonde__igv_parse_address(&self->viewer, settings->viewer)) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "--dump.viewer takes HOST:PORT, not '%s'",
                           settings->viewer);
  }
  if (settings->dump && !*settings->dump) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "--dump requires a directory: --dump=DIR");
  }
  sonde_status status = parse_option_list(self, settings->formats, select_format, error);
  return status == SONDE_OK ? parse_option_list(self, settings->graphs, select_graph_type, error)
                            : status;
}

bool sonde__dumper_matches_root(const sonde__dumper *self, const char *root_name) {
  const sonde__tier_settings *settings = self->settings;
  return (settings->dump || settings->viewer || settings->hooks.dump_handler_count > 0) &&
         (!root_name || !settings->filter || fnmatch(settings->filter, root_name, 0) == 0);
}

bool sonde__dumper_has_verifiers(const sonde__dumper *self) {
  return self->settings->verify != SONDE__VERIFY_OFF ||
         self->settings->hooks.verify_handler_count > 0;
}

// Dump output

static void save_dump(sonde__dumper *self, const sonde__dump *dump) {
  const sonde__tier_settings *settings = self->settings;
  self->has_directory_error = !sonde__create_directories(settings->dump);
  if (self->has_directory_error) {
    fprintf(settings->messages, "sonde: cannot create directory %s: %s\n", settings->dump,
            strerror(errno));
    return;
  }
  static const uint32_t excluded_cfg_types[] = {[SONDE__CFG_IR] = SONDE__GRAPH_MASK_CODE,
                                                [SONDE__CFG_CODE] = SONDE__GRAPH_MASK_IR,
                                                [SONDE__CFG_BOTH] = 0};
  self->serial++;
  for (size_t i = 0; i < SONDE__FORMAT_COUNT; i++) {
    if (!self->is_format_selected[i]) continue;
    uint32_t excluded_types =
        formats[i] == &sonde__cfg_format ? excluded_cfg_types[settings->cfg] : 0;
    sonde__dump_save(dump, formats[i], self->graph_types & ~excluded_types, settings->dump,
                     &self->serial, settings->messages);
  }
}

// A viewer port accepts one format, so `dump` is sent in the first selected entry of `formats` that
// has `supports_viewer`, or in BGV if there is none.
static void send_dump_to_viewer(sonde__dumper *self, const sonde__dump *dump) {
  const sonde__dump_format *format = &sonde__bgv_format;
  for (size_t i = SONDE__FORMAT_COUNT; i-- > 0;) {
    if (self->is_format_selected[i] && formats[i]->supports_viewer) format = formats[i];
  }
  const sonde__igv_client *viewer = &self->viewer;
  const char *error_message = sonde__igv_send_dump(viewer, dump, format, self->graph_types);
  if (error_message) {
    fprintf(self->settings->messages, "sonde: disabling dumps to the viewer at %s:%s: %s\n",
            viewer->host, viewer->port, error_message);
    self->has_viewer = false;
  } else {
    fprintf(self->settings->messages, "sonde: dumped %s to the viewer at %s:%s\n", dump->name,
            viewer->host, viewer->port);
  }
}

void sonde__dumper_dispatch(sonde__dumper *self, const sonde__dump *dump) {
  const sonde__tier_settings *settings = self->settings;
  if (settings->dump && !self->has_directory_error) save_dump(self, dump);
  if (self->has_viewer) send_dump_to_viewer(self, dump);
  for (size_t i = 0; i < settings->hooks.dump_handler_count; i++) {
    if (sonde__dump_decode(dump, &settings->hooks.dump_handlers[i])) continue;
    fprintf(settings->messages, "sonde: out of memory dumping %s\n", dump->name);
  }
}

void sonde__dump_save_all_formats(const sonde__dump *dump, const char *directory, FILE *messages) {
  uint32_t serial = 1;
  for (size_t i = 0; i < SONDE__FORMAT_COUNT; i++) {
    sonde__dump_save(dump, formats[i], UINT32_MAX, directory, &serial, messages);
  }
}

// IR verification

typedef struct verifier_state {
  sonde__dumper *dumper;
  const char *name;
  sonde_status status;
  sonde__file_name *phase;
  sonde_error *error;
} verifier_state;

static void verify_graph(void *data, const sonde_graph *graph) {
  verifier_state *self = data;
  const sonde__tier_settings *settings = self->dumper->settings;
  if (self->status != SONDE_OK || graph->type != SONDE_GRAPH_IR) return;
  *self->phase = sonde__sanitize_file_name(graph->title);
  if (settings->verify != SONDE__VERIFY_OFF) {
    self->status = sonde__verify_no_dead_code(graph, self->error);
  }
  if (self->status != SONDE_OK && settings->verify == SONDE__VERIFY_REPORT) {
    if (!self->dumper->has_reported_dead_code) {
      fprintf(settings->messages, "sonde: in %s, after phase %s: %s\n", self->name, graph->title,
              sonde_error_message(self->error));
    }
    self->dumper->has_reported_dead_code = true;
    self->status = SONDE_OK;
  }
  for (size_t i = 0; self->status == SONDE_OK && i < settings->hooks.verify_handler_count; i++) {
    const sonde_verify_handler *handler = &settings->hooks.verify_handlers[i];
    self->status = handler->verify(handler->data, graph, self->error);
  }
}

sonde_status sonde__dumper_verify(sonde__dumper *self, const sonde__dump *dump,
                                  sonde__file_name *phase, sonde_error *error) {
  verifier_state verifier = {self, dump->name, SONDE_OK, phase, error};
  sonde_dump_handler handler = {.write = verify_graph, .data = &verifier};
  if (sonde__decode_graphs(dump->phases, dump->phases_size, &handler)) return verifier.status;
  return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory verifying the IR");
}
