// The Cobertura XML format: one package, with one class per file.
#include "report_format.h"
#include "results.h"
#include <inttypes.h>
#include <time.h>

// Writes `ratio` as the attribute `NAME-rate`. Avoids printf's %f, whose decimal separator depends
// on the locale.
static void write_rate(const char *name, sonde__ratio ratio, FILE *out) {
  uint64_t rate = ratio.total ? ratio.hit * 10000 / ratio.total : 10000;
  fprintf(out, " %s-rate=\"%" PRIu64 ".%04" PRIu64 "\"", name, rate / 10000, rate % 10000);
}

static void write_rates(sonde__ratio lines, sonde__ratio directions, FILE *out) {
  write_rate("line", lines, out);
  write_rate("branch", directions, out);
}

static void write_method(const sonde__covered_item *function, FILE *out) {
  fputs("<method name=\"", out);
  sonde_write_xml_string(function->name[0] ? function->name : "(anonymous)", out);
  fprintf(out, "\" signature=\"@%" PRIu32 "\"", function->location.start);
  write_rates((sonde__ratio){function->counts[0] > 0, 1}, (sonde__ratio){}, out);
  fprintf(out,
          " complexity=\"0\"><lines><line number=\"%" PRIu32 "\" hits=\"%" PRIu64
          "\"/></lines></method>\n",
          function->report_line, function->counts[0]);
}

static void write_line(const sonde__covered_line *line, FILE *out) {
  fprintf(out, "<line number=\"%" PRIu32 "\" hits=\"%" PRIu64 "\"", line->number, line->count);
  sonde__ratio directions = line->directions;
  if (directions.total) {
    fprintf(out, " branch=\"true\" condition-coverage=\"%" PRIu64 "%% (%" PRIu64 "/%" PRIu64 ")\"",
            directions.hit * 100 / directions.total, directions.hit, directions.total);
  }
  fputs("/>\n", out);
}

static void write_class(const sonde__coverage_results *self, const sonde__covered_file *file,
                        const sonde__report_context *report) {
  FILE *out = report->out;
  const char *name = sonde__get_relative_path(report->source_filter, file->path);
  fputs("<class name=\"", out);
  sonde_write_xml_string(name, out);
  fputs("\" filename=\"", out);
  sonde_write_xml_string(name, out);
  fputc('"', out);
  write_rates(sonde__coverage_get_line_ratio(self, file),
              sonde__coverage_get_ratio(self, file, SONDE__BRANCHES), out);
  fputs(" complexity=\"0\">\n<methods>\n", out);
  for (const sonde__covered_item *function = file->items[SONDE__FUNCTIONS]; function;
       function = function->hh.next) {
    write_method(function, out);
  }
  fputs("</methods>\n<lines>\n", out);
  for (sonde__covered_line line = sonde__coverage_iterate_lines(self, file);
       sonde__coverage_advance_line(&line);) {
    write_line(&line, out);
  }
  fputs("</lines>\n</class>\n", out);
}

void sonde__coverage_write_cobertura(const sonde__coverage_results *self,
                                     const sonde__report_context *report) {
  FILE *out = report->out;
  sonde__ratio lines = {}, directions = sonde__coverage_get_ratio(self, nullptr, SONDE__BRANCHES);
  for (const sonde__covered_file *file = self->files; file; file = file->hh.next) {
    sonde__ratio file_lines = sonde__coverage_get_line_ratio(self, file);
    lines = (sonde__ratio){lines.hit + file_lines.hit, lines.total + file_lines.total};
  }
  fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<coverage", out);
  write_rates(lines, directions, out);
  fprintf(out,
          " lines-covered=\"%" PRIu64 "\" lines-valid=\"%" PRIu64 "\" branches-covered=\"%" PRIu64
          "\" branches-valid=\"%" PRIu64
          "\" complexity=\"0\" version=\"sonde\" timestamp=\"%lld\">\n",
          lines.hit, lines.total, directions.hit, directions.total, (long long)time(nullptr));
  fputs("<sources><source>", out);
  sonde_write_xml_string(report->source_filter->directory ? report->source_filter->directory : "/",
                         out);
  fputs("</source></sources>\n<packages>\n<package name=\".\"", out);
  write_rates(lines, directions, out);
  fputs(" complexity=\"0\">\n<classes>\n", out);
  for (const sonde__covered_file *file = self->files; file; file = file->hh.next) {
    write_class(self, file, report);
  }
  fputs("</classes>\n</package>\n</packages>\n</coverage>\n", out);
}
