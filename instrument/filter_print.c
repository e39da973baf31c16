// Prints filters in human-readable form.
#include "instrument/filter.h"
#include "instrument/tags.h"

typedef struct filter_printer {
  FILE *out;
  bool has_output;
} filter_printer;

static void begin_criterion(filter_printer *self, const char *criterion) {
  fprintf(self->out, "%s%s", self->has_output ? ", " : "", criterion);
  self->has_output = true;
}

// Returns the character to print before value number `index` of a criterion.
static char get_separator(size_t index) {
  return index == 0 ? ' ' : '|';
}

static void print_tags(filter_printer *self, const char *criterion, sonde_tags tags) {
  if (!tags) return;
  begin_criterion(self, criterion);
  size_t count = 0;
  for (int bit = 0; bit < SONDE__TAG_COUNT; bit++) {
    if (!(tags >> bit & 1)) continue;
    fputc(get_separator(count++), self->out);
    if (bit < SONDE__STANDARD_TAG_COUNT) {
      fputs(sonde__standard_tags[bit], self->out);
    } else {
      fprintf(self->out, "#%d", bit);
    }
  }
}

static void print_strings(filter_printer *self, const char *criterion, const char *const *strings) {
  if (!strings) return;
  begin_criterion(self, criterion);
  if (!strings[0]) fputs(" (none)", self->out);
  for (size_t i = 0; strings[i]; i++) fprintf(self->out, "%c%s", get_separator(i), strings[i]);
}

static void print_sources(filter_printer *self, sonde_source *const *sources) {
  if (!sources) return;
  begin_criterion(self, sources[0] ? "sources" : "sources (none)");
  for (size_t i = 0; sources[i]; i++) {
    fprintf(self->out, "%c%s", get_separator(i), sonde_source_describe(sources[i])->name);
  }
}

static void print_sections(filter_printer *self, const char *criterion,
                           const sonde_section *sections) {
  if (!sections) return;
  begin_criterion(self, criterion);
  if (!sections[0].source) fputs(" (none)", self->out);
  for (size_t i = 0; sections[i].source; i++) {
    fprintf(self->out, "%c%s@%u+%u", get_separator(i),
            sonde_source_describe(sections[i].source)->name, sections[i].start, sections[i].length);
  }
}

static void print_ranges(filter_printer *self, const char *criterion, const sonde_ranges *ranges) {
  if (!ranges->items) return;
  begin_criterion(self, criterion);
  if (ranges->count == 0) fputs(" (none)", self->out);
  for (size_t i = 0; i < ranges->count; i++) {
    fprintf(self->out, "%c%d..%d", get_separator(i), ranges->items[i].first, ranges->items[i].end);
  }
}

static void print_nearest_criterion(filter_printer *self, sonde_nearest nearest) {
  if (!nearest.line) return;
  begin_criterion(self, nearest.by_end ? "nearest end to" : "nearest to");
  fprintf(self->out, " %u", nearest.line);
  if (nearest.column) fprintf(self->out, ":%u", nearest.column);
  print_tags(self, "nearest tags", nearest.tags);
}

void sonde_filter_print(const sonde_filter *self, FILE *out) {
  filter_printer printer = {.out = out};
  for (; self; self = self->also) {
    print_tags(&printer, "tags", self->tags);
    print_tags(&printer, "without_tags", self->without_tags);
    print_sections(&printer, "sections", self->sections);
    for (int i = 0; i < SONDE__RANGE_CRITERION_COUNT; i++) {
      print_ranges(&printer, sonde__range_criteria[i].name, sonde__filter_get_ranges(self, i));
    }
    print_nearest_criterion(&printer, self->nearest);
    print_sections(&printer, "root_sections", self->root_sections);
    if (self->root_name) begin_criterion(&printer, "root_name");
    print_sources(&printer, self->sources);
    print_strings(&printer, "include", self->include);
    print_strings(&printer, "exclude", self->exclude);
    if (self->skip_internal) begin_criterion(&printer, "skip_internal");
    if (self->predicate) begin_criterion(&printer, "predicate");
    print_strings(&printer, "languages", self->languages);
    print_strings(&printer, "mime_types", self->mime_types);
  }
  if (!printer.has_output) fputs("everything", out);
}
