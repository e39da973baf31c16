// Sonde's JSON format, from which every other format can be generated. See docs/coverage.md.
#include "report_format.h"
#include "results.h"
#include <inttypes.h>

static void write_items(const sonde__covered_item *items, sonde__item_kind kind, FILE *out) {
  fprintf(out, ",\n\"%s\":[", sonde__item_kind_names[kind]);
  for (const sonde__covered_item *item = items; item; item = item->hh.next) {
    sonde__covered_location location = item->location;
    fprintf(out, "%s[%" PRIu32 ",%" PRIu32 ",%" PRIu32 ",%" PRIu64, item == items ? "" : ",",
            location.line, location.start, location.length, item->counts[0]);
    if (kind == SONDE__BRANCHES) fprintf(out, ",%" PRIu64, item->counts[1]);
    if (kind == SONDE__FUNCTIONS) {
      fputc(',', out);
      sonde_write_json_string(item->name, out);
    }
    fputc(']', out);
  }
  fputc(']', out);
}

void sonde__coverage_write_json(const sonde__coverage_results *self,
                                const sonde__report_context *report) {
  FILE *out = report->out;
  fprintf(out, "{\"format\":\"sonde-coverage\",\"version\":%d,\"counts\":%s,\"files\":[",
          SONDE__COVERAGE_VERSION, self->is_boolean ? "false" : "true");
  for (const sonde__covered_file *file = self->files; file; file = file->hh.next) {
    fputs(file == self->files ? "\n{\"path\":" : ",\n{\"path\":", out);
    sonde_write_json_string(sonde__get_relative_path(report->source_filter, file->path), out);
    fprintf(out, ",\"digest\":\"%016" PRIx64 "\",\n\"text\":", file->digest);
    const sonde_source_info *source = sonde_source_describe(file->source);
    sonde_write_json_bytes(source->text, source->length, out);
    for (sonde__item_kind kind = 0; kind < SONDE__ITEM_KIND_COUNT; kind++) {
      write_items(file->items[kind], kind, out);
    }
    fputc('}', out);
  }
  fputs("]}\n", out);
}
