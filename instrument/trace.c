#include "instrument/trace.h"
#include <inttypes.h>

// Locks the error stream, prints the line prefix and returns the stream. Returns nullptr if tracing
// is disabled.
static FILE *begin_line(const sonde__handler *handler) {
  if (!handler->settings.is_tracing) return nullptr;
  FILE *out = handler->settings.error_stream;
  flockfile(out);
  fputs("instrument: ", out);
  return out;
}

static void end_line(FILE *out) {
  fputc('\n', out);
  funlockfile(out);
}

void sonde__print_location(sonde_section section, FILE *out) {
  if (!section.source) return;
  sonde_position position = sonde_section_first(section);
  fprintf(out, " at %s:%u:%u", sonde_source_describe(section.source)->name, position.line,
          position.column);
}

static void print_root(const sonde_root *root, FILE *out) {
  fprintf(out, "root %s", sonde_root_name(root) ? sonde_root_name(root) : "?");
  sonde__print_location(sonde_root_section(root), out);
}

void sonde__trace_binding(const sonde_binding *binding, const char *action) {
  FILE *out = begin_line(binding->handler);
  if (!out) return;
  fprintf(out, "binding %" PRIu64 " %s: %s's %s, for ", binding->serial, action,
          binding->owner->name, binding->kind->name);
  sonde_filter_print(binding->filter.criteria, out);
  end_line(out);
}

void sonde__trace_root(const sonde__handler *handler, const sonde_root *root, const char *action) {
  FILE *out = begin_line(handler);
  if (!out) return;
  print_root(root, out);
  fprintf(out, " %s", action);
  end_line(out);
}

void sonde__trace_site(const sonde__handler *handler, const sonde_site *site, const char *action) {
  FILE *out = begin_line(handler);
  if (!out) return;
  fprintf(out, "%s: %s", action, site->node->kind->name);
  sonde__print_location(site->section, out);
  end_line(out);
}

void sonde__trace_visit(const sonde_binding *binding, const sonde_root *root, uint32_t match_count,
                        uint32_t site_count) {
  FILE *out = begin_line(binding->handler);
  if (!out) return;
  print_root(root, out);
  fprintf(out, " %s for binding %" PRIu64, site_count ? "visited" : "skipped", binding->serial);
  if (site_count) fprintf(out, ": %u hit, %u missed", match_count, site_count - match_count);
  end_line(out);
}
