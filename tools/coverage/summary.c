// The summary table for the terminal.
#include "report.h"
#include "report_format.h"
#include "results.h"
#include <inttypes.h>

static void write_cell(sonde__ratio cell, FILE *out) {
  if (cell.total == 0) {
    fprintf(out, "%20s  ", "-");
    return;
  }
  char ratio[48];
  snprintf(ratio, sizeof ratio, "%" PRIu64 "/%" PRIu64, cell.hit, cell.total);
  fprintf(out, "%13s ", ratio);
  sonde__write_percentage(cell.hit, cell.total, out);
  fputs("  ", out);
}

static void write_row(const sonde__coverage_results *self, const sonde__covered_file *file,
                      const char *label, FILE *out) {
  for (sonde__item_kind kind = 0; kind < SONDE__ITEM_KIND_COUNT; kind++) {
    write_cell(sonde__coverage_get_ratio(self, file, kind), out);
  }
  sonde__write_escaped(label, '\0', out);
  fputc('\n', out);
}

void sonde__coverage_write_summary(const sonde__coverage_results *self,
                                   const sonde__report_context *report) {
  fprintf(report->out, "%20s  %20s  %20s  %s\n", "Statements", "Branches", "Functions", "File");
  for (const sonde__covered_file *file = self->files; file; file = file->hh.next) {
    write_row(self, file, sonde__get_relative_path(report->source_filter, file->path), report->out);
  }
  if (HASH_COUNT(self->files) > 1) write_row(self, nullptr, "(total)", report->out);
}
