// The lcov tracefile format, restricted to the subset that both lcov 1.16 and 2.x accept.
//
// lcov 2 also requires consistency: every FN and BRDA line has a DA record, a line with branches is
// executed if and only if one of them was evaluated, and every line exists in the file on disk.
#include "report.h"
#include "results.h"
#include <inttypes.h>
#include <unistd.h>

// lcov parsers merge functions with equal names and truncate a name at a comma. The name therefore
// escapes commas, and includes the line number and, if `ordinal` > 1, the function's ordinal on
// that line.
static void write_function_name(const sonde__covered_item *function, unsigned ordinal, FILE *out) {
  sonde__write_escaped(function->name[0] ? function->name : "(anonymous)", ',', out);
  fprintf(out, ":%" PRIu32, function->location.line);
  if (ordinal > 1) fprintf(out, "#%u", ordinal);
  fputc('\n', out);
}

static bool is_first_on_line(const sonde__covered_item *item) {
  const sonde__covered_item *previous = item->hh.prev;
  return !previous || previous->location.line != item->location.line;
}

static void write_functions(const sonde__covered_item *functions, FILE *out) {
  unsigned ordinal = 0, hit = 0;
  for (const sonde__covered_item *function = functions; function; function = function->hh.next) {
    ordinal = is_first_on_line(function) ? 1 : ordinal + 1;
    fprintf(out, "FN:%" PRIu32 ",", function->report_line);
    write_function_name(function, ordinal, out);
  }
  for (const sonde__covered_item *function = functions; function; function = function->hh.next) {
    ordinal = is_first_on_line(function) ? 1 : ordinal + 1;
    fprintf(out, "FNDA:%" PRIu64 ",", function->counts[0]);
    write_function_name(function, ordinal, out);
    hit += function->counts[0] > 0;
  }
  fprintf(out, "FNF:%u\nFNH:%u\n", HASH_COUNT(functions), hit);
}

static void write_branch(const sonde__covered_item *branch, uint32_t line, unsigned block,
                         FILE *out) {
  for (int direction = 0; direction < 2; direction++) {
    fprintf(out, "BRDA:%" PRIu32 ",%u,%d,", line, block, direction);
    if (branch->counts[0] || branch->counts[1]) {
      fprintf(out, "%" PRIu64 "\n", branch->counts[direction]);
    } else {
      fputs("-\n", out);
    }
  }
}

static void write_branches(const sonde__coverage_results *self, const sonde__covered_file *file,
                           FILE *out) {
  sonde__ratio directions = {};
  for (sonde__covered_line line = sonde__coverage_iterate_lines(self, file);
       sonde__coverage_advance_line(&line);) {
    // Omit the branches of a line that ran without evaluating any of its conditions, which lcov 2
    // rejects as inconsistent. An example is a line that defines a function that is never called.
    if (line.count > 0 && line.directions.hit == 0) continue;
    unsigned block = 0;
    for (const sonde__covered_item *branch = line.first_branch;
         branch != line.next[SONDE__BRANCHES]; branch = branch->hh.next) {
      write_branch(branch, line.number, block++, out);
    }
    directions = (sonde__ratio){directions.hit + line.directions.hit,
                                directions.total + line.directions.total};
  }
  if (directions.total)
    fprintf(out, "BRF:%" PRIu64 "\nBRH:%" PRIu64 "\n", directions.total, directions.hit);
}

static void write_lines(const sonde__coverage_results *self, const sonde__covered_file *file,
                        FILE *out) {
  for (sonde__covered_line line = sonde__coverage_iterate_lines(self, file);
       sonde__coverage_advance_line(&line);) {
    fprintf(out, "DA:%" PRIu32 ",%" PRIu64 "\n", line.number, line.count);
  }
  sonde__ratio lines = sonde__coverage_get_line_ratio(self, file);
  fprintf(out, "LF:%" PRIu64 "\nLH:%" PRIu64 "\n", lines.total, lines.hit);
}

static uint32_t get_last_line(const sonde__coverage_results *self,
                              const sonde__covered_file *file) {
  uint32_t number = 0;
  for (sonde__covered_line line = sonde__coverage_iterate_lines(self, file);
       sonde__coverage_advance_line(&line);) {
    number = line.number;
  }
  return number;
}

// Returns whether at least one covered file is readable. After a chroot, for example, none is.
static bool is_any_file_readable(const sonde__coverage_results *self) {
  const sonde__covered_file *file = self->files;
  while (file && access(file->path, R_OK) != 0) file = file->hh.next;
  return file != nullptr;
}

// Returns the reason why genhtml would reject a record for `file`, or nullptr.
static const char *find_skip_reason(const sonde__coverage_results *self,
                                    const sonde__covered_file *file, bool should_check_disk) {
  if (strpbrk(file->path, "\r\n")) return "the lcov format does not support a line break in a path";
  if (!should_check_disk) return nullptr;
  sonde_source *source = sonde__coverage_read_file(file);
  if (!source)
    return "the file is no longer readable, and the lcov format does not contain its text";
  uint32_t length = (uint32_t)sonde_source_describe(source)->length;
  uint32_t line_count = length ? sonde_source_position(source, length - 1).line : 0;
  sonde_source_release(source);
  return line_count < get_last_line(self, file) ? "the file has fewer lines than the loaded text"
                                                : nullptr;
}

void sonde__coverage_write_lcov(const sonde__coverage_results *self,
                                const sonde__report_context *report) {
  FILE *out = report->out, *diagnostics = report->diagnostics;
  bool should_check_disk = !self->is_merged && is_any_file_readable(self);
  for (const sonde__covered_file *file = self->files; file; file = file->hh.next) {
    const char *skip_reason = find_skip_reason(self, file, should_check_disk);
    if (skip_reason) {
      fputs("sonde: coverage skips ", diagnostics);
      sonde__write_escaped(file->path, '\0', diagnostics);
      fprintf(diagnostics, ": %s\n", skip_reason);
      continue;
    }
    fprintf(out, "TN:\nSF:%s\n", file->path);
    write_functions(file->items[SONDE__FUNCTIONS], out);
    write_branches(self, file, out);
    write_lines(self, file, out);
    fputs("end_of_record\n", out);
  }
}
