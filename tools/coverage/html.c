// The HTML report: a table of files, and each file's source annotated with counts. It uses no
// JavaScript: the URL fragment selects the visible file.
#include "report_format.h"
#include "results.h"
#include <inttypes.h>

static const char style[] = {
#embed "../web/coverage.css" suffix(, 0)
};

static void write_cell(sonde__ratio ratio, FILE *out) {
  if (ratio.total == 0) {
    fputs("<td>-</td>", out);
    return;
  }
  fprintf(out, "<td><small>%" PRIu64 "/%" PRIu64 "</small> ", ratio.hit, ratio.total);
  sonde__write_percentage(ratio.hit, ratio.total, out);
  fprintf(out, " <meter value=\"%" PRIu64 "\" max=\"%" PRIu64 "\"></meter></td>", ratio.hit,
          ratio.total);
}

static void write_cells(const sonde__coverage_results *self, const sonde__covered_file *file,
                        FILE *out) {
  for (sonde__item_kind kind = 0; kind < SONDE__ITEM_KIND_COUNT; kind++) {
    write_cell(sonde__coverage_get_ratio(self, file, kind), out);
  }
  fputs("</tr>\n", out);
}

static void write_table(const sonde__coverage_results *self, const sonde__report_context *report) {
  FILE *out = report->out;
  fputs("<table>\n<tr><th>File</th><th>Statements</th><th>Branches</th><th>Functions</th></tr>\n"
        "<tr><td><b>All files</b></td>",
        out);
  write_cells(self, nullptr, out);
  unsigned number = 0;
  for (const sonde__covered_file *file = self->files; file; file = file->hh.next) {
    fprintf(out, "<tr><td><a href=\"#file%u\">", ++number);
    sonde_write_xml_string(sonde__get_relative_path(report->source_filter, file->path), out);
    fputs("</a></td>", out);
    write_cells(self, file, out);
  }
  fputs("</table>\n", out);
}

// Returns one flag per source byte, true if the innermost enclosing statement never ran. Returns
// nullptr on allocation failure.
static bool *mark_unexecuted_bytes(const sonde__covered_file *file, size_t length) {
  bool *misses = calloc(length + 1, sizeof *misses);
  for (const sonde__covered_item *statement = file->items[SONDE__STATEMENTS]; misses && statement;
       statement = statement->hh.next) {
    size_t start = statement->location.start, end = start + statement->location.length;
    if (end <= length) memset(misses + start, statement->counts[0] == 0, end - start);
  }
  return misses;
}

static void write_gutter(uint32_t number, const sonde__covered_line *line, FILE *out) {
  fprintf(out, "<i>%5" PRIu32 " </i>", number);
  if (!line) {
    fprintf(out, "%13s ", "");
    return;
  }
  const char *css_class = line->directions.hit < line->directions.total ? "half" : "hit";
  fprintf(out, "<i class=\"%s\"", line->count == 0 ? "missed" : css_class);
  if (line->directions.total) {
    fprintf(out, " title=\"%" PRIu64 " of %" PRIu64 " branch directions taken\"",
            line->directions.hit, line->directions.total);
  }
  fprintf(out, ">%12" PRIu64 " </i> ", line->count);
}

// Writes `text` from `offset` to `end`, with unexecuted ranges in <mark> elements. Indentation is
// not marked.
static void write_code(const char *text, const bool *misses, size_t offset, size_t end, FILE *out) {
  for (; offset < end && (text[offset] == ' ' || text[offset] == '\t'); offset++)
    fputc(text[offset], out);
  while (offset < end) {
    size_t run_end = offset;
    while (run_end < end && misses[run_end] == misses[offset]) run_end++;
    if (misses[offset]) fputs("<mark>", out);
    sonde_write_xml_bytes(text + offset, run_end - offset, out);
    if (misses[offset]) fputs("</mark>", out);
    offset = run_end;
  }
  fputc('\n', out);
}

[[nodiscard]] static bool write_source_text(const sonde__coverage_results *self,
                                            const sonde__covered_file *file, FILE *out) {
  const sonde_source_info *source = sonde_source_describe(file->source);
  const char *text = source->text;
  bool *misses = mark_unexecuted_bytes(file, source->length);
  if (!misses) return false;
  sonde__covered_line line = sonde__coverage_iterate_lines(self, file);
  bool has_line = sonde__coverage_advance_line(&line);
  uint32_t number = 1;
  for (size_t offset = 0; offset < source->length; number++) {
    size_t end = offset;
    while (end < source->length && text[end] != '\n' && text[end] != '\r') end++;
    bool is_counted = has_line && line.number == number;
    write_gutter(number, is_counted ? &line : nullptr, out);
    write_code(text, misses, offset, end, out);
    if (is_counted) has_line = sonde__coverage_advance_line(&line);
    offset = end + (text[end] == '\r' && text[end + 1] == '\n' ? 2 : 1);
  }
  free(misses);
  return true;
}

bool sonde__coverage_write_html(const sonde__coverage_results *self,
                                const sonde__report_context *report) {
  FILE *out = report->out;
  sonde__write_html_header("Coverage", style, out);
  unsigned number = 0;
  for (const sonde__covered_file *file = self->files; file; file = file->hh.next) {
    fprintf(out, "<section id=\"file%u\">\n<h2><a href=\"#\">All files</a> / ", ++number);
    sonde_write_xml_string(sonde__get_relative_path(report->source_filter, file->path), out);
    fputs("</h2>\n<pre>", out);
    if (!write_source_text(self, file, out)) return false;
    fputs("</pre>\n</section>\n", out);
  }
  write_table(self, report);
  sonde__write_html_footer(out);
  return true;
}
