// Files whose text changes between two loads. Source positions are valid for only one text, so each
// text has separate counts, and a report describes one of them.
#include "report.h"
#include "report_format.h"
#include "results.h"
#include <sys/stat.h>

sonde_source *sonde__coverage_read_file(const sonde__covered_file *file) {
  struct stat status;
  sonde_source *source = nullptr;
  bool is_regular = stat(file->path, &status) == 0 && S_ISREG(status.st_mode);
  return is_regular && sonde_source_read(file->path, &source, nullptr) == SONDE_OK ? source
                                                                                   : nullptr;
}

static sonde__covered_file *find_version_on_disk(sonde__covered_file *file) {
  sonde_source *source = sonde__coverage_read_file(file);
  if (!source) return nullptr;
  const sonde_source_info *info = sonde_source_describe(source);
  uint64_t digest = sonde__compute_digest(info->text, info->length);
  sonde_source_release(source);
  while (file && file->digest != digest) file = file->next_version;
  return file;
}

static sonde__covered_file *find_most_executed_version(sonde__covered_file *file) {
  sonde__covered_file *best = file;
  for (uint64_t max_hit_count = 0; file; file = file->next_version) {
    uint64_t hit_count = sonde__coverage_get_ratio(nullptr, file, SONDE__STATEMENTS).hit;
    if (hit_count <= max_hit_count) continue;
    max_hit_count = hit_count;
    best = file;
  }
  return best;
}

// Swaps the members that precede `next_version`.
static void swap_versions(sonde__covered_file *a, sonde__covered_file *b) {
  char buffer[offsetof(sonde__covered_file, next_version)];
  memcpy(buffer, a, sizeof buffer);
  memmove(a, b, sizeof buffer);
  memcpy(b, buffer, sizeof buffer);
}

void sonde__coverage_select_version(sonde__covered_file *file,
                                    const sonde__report_context *report) {
  if (!file->next_version) return;
  sonde__covered_file *current = report->diagnostics ? find_version_on_disk(file) : nullptr;
  swap_versions(file, current ? current : find_most_executed_version(file));
  if (!report->diagnostics) return;
  fputs("sonde: coverage: ", report->diagnostics);
  sonde__write_escaped(sonde__get_relative_path(report->source_filter, file->path), '\0',
                       report->diagnostics);
  fprintf(report->diagnostics, " was loaded with different texts; the report counts only the %s\n",
          current ? "current text" : "text with the most executed statements");
}
