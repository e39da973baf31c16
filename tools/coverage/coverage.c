// Coverage uses three counter bindings: one for statements and functions, and one for each branch
// direction. The engine increments the counters, inline in compiled code. The tool collects the
// counts when a root is unloaded, and from the remaining roots at the end. Roots that never ran
// supply the zero counts.
//
// With --coverage.counts=false, each of the three bindings is a listener that disables a site at
// its first event, and a section listener supplies the zero counts.
#include "../merge/readers.h"
#include "results.h"
#include "unexecuted_files.h"
#include <inttypes.h>
#include <sonde/coverage.h>

enum { ENTERS, TRUE_BRANCHES, FALSE_BRANCHES, SITES, BINDING_COUNT };

typedef struct coverage {
  sonde__recording recording;
  bool has_counts, has_branches;
  uint32_t fail_under;

  sonde_binding *bindings[BINDING_COUNT];
  sonde__coverage_results results;
} coverage;

static const sonde_option options[] = {
    SONDE__RECORDING_OPTIONS(
        "coverage", coverage,
        "measure code coverage: a summary, or FILE.info, .xml, .json or .html"),
    {"coverage.counts", SONDE_OPTION(coverage, has_counts), .preset = "true",
     .help = "if false, record only whether code ran"},
    {"coverage.branches", SONDE_OPTION(coverage, has_branches), .preset = "true",
     .help = "if false, do not count branches"},
    {"coverage.fail-under", SONDE_OPTION(coverage, fail_under), .value = "PERCENT",
     .help = "fail if statement coverage is below PERCENT"},
    {},
};

static void add_site_count(coverage *self, const sonde_site *site, sonde__item_kind kind,
                           int direction, uint64_t count) {
  if (kind == SONDE__BRANCHES && (site->tags & SONDE_TAG_CONSTANT_CONDITION)) return;
  sonde_section section = site->section;
  sonde__covered_location location = {sonde_section_first(section).line, section.start,
                                      section.length};
  const char *name = kind == SONDE__FUNCTIONS ? sonde_root_name(site->root) : nullptr;
  pthread_mutex_lock(&self->recording.lock);
  sonde__covered_file *file = sonde__coverage_intern_file(&self->results, section.source);
  if (file) file->language = sonde_root_language(site->root);
  sonde__covered_item *item =
      file ? sonde__coverage_intern_item(file, kind, location, name ? name : "") : nullptr;
  if (item) sonde__coverage_add_count(&self->results, item, direction, count);
  self->recording.has_lost_data |= !item;
  pthread_mutex_unlock(&self->recording.lock);
}

static void add_enter_count(void *data, const sonde_site *site, uint64_t count) {
  if (site->tags & SONDE_TAG_ROOT) add_site_count(data, site, SONDE__FUNCTIONS, 0, count);
  if (site->tags & SONDE_TAG_STATEMENT) add_site_count(data, site, SONDE__STATEMENTS, 0, count);
}

static void add_true_branch_count(void *data, const sonde_site *site, uint64_t count) {
  add_site_count(data, site, SONDE__BRANCHES, 0, count);
}

static void add_false_branch_count(void *data, const sonde_site *site, uint64_t count) {
  add_site_count(data, site, SONDE__BRANCHES, 1, count);
}

static sonde_count_fn *const collectors[] = {add_enter_count, add_true_branch_count,
                                             add_false_branch_count};

static void on_site_load(void *data, const sonde_event *event) {
  add_enter_count(data, event->site, 0);
  bool is_branch = ((coverage *)data)->has_branches && event->site->tags & SONDE_TAG_BRANCH;
  if (is_branch) add_true_branch_count(data, event->site, 0);
}

static void on_first_site_enter(void *data, const sonde_event *event) {
  add_enter_count(data, event->site, 1);
  sonde_event_switch_off(event);
}

static void on_branch(void *data, const sonde_event *event, bool direction) {
  add_site_count(data, event->site, SONDE__BRANCHES, !direction, 1);
  sonde_event_switch_off(event);
}

static sonde_status attach_binding(coverage *self, int index, sonde_error *error) {
  static const sonde_tags enter_tags = SONDE_TAG_STATEMENT | SONDE_TAG_ROOT;
  static const sonde_tags tags[] = {enter_tags, SONDE_TAG_BRANCH, SONDE_TAG_BRANCH,
                                    enter_tags | SONDE_TAG_BRANCH};
  sonde_instrumenter *instrumenter = self->recording.instrumenter;
  sonde_filter filter = sonde__source_filter_to_filter(&self->recording.source_filter);
  filter.tags = tags[index];
  sonde_binding **out = &self->bindings[index];
  if (index == SITES) {
    sonde_section_listener listener = {on_site_load, nullptr, sonde__recording_release, self, true};
    return sonde_attach_section_listener(instrumenter, &filter, &listener, out, error);
  }
  if (self->has_counts) {
    static const sonde_counted counted[] = {SONDE_ENTERS, SONDE_TRUE_BRANCHES,
                                            SONDE_FALSE_BRANCHES};
    sonde_counter counter = {counted[index], collectors[index], sonde__recording_release, self};
    return sonde_attach_counter(instrumenter, &filter, &counter, out, error);
  }
  sonde_listener listener = {.on_enter = index == ENTERS ? on_first_site_enter : nullptr,
                             .on_branch = index == ENTERS ? nullptr : on_branch,
                             .on_release = sonde__recording_release,
                             .data = self,
                             .directions = index == TRUE_BRANCHES ? SONDE_BRANCH_TAKEN
                                                                  : SONDE_BRANCH_NOT_TAKEN};
  return sonde_attach_listener(instrumenter, &filter, &listener, out, error);
}

static sonde_status attach_coverage(sonde__recording *recording, sonde_error *error) {
  coverage *self = (coverage *)recording;
  const bool is_needed[BINDING_COUNT] = {true, self->has_branches, self->has_branches,
                                         !self->has_counts};
  sonde_status status = SONDE_OK;
  for (int i = 0; i < BINDING_COUNT && status == SONDE_OK; i++) {
    if (is_needed[i])
      status = sonde__recording_retain_on_success(recording, attach_binding(self, i, error));
  }
  return status;
}

static void detach_coverage(sonde__recording *recording) {
  coverage *self = (coverage *)recording;
  for (int i = 0; i < BINDING_COUNT; i++) {
    sonde_binding_dispose(self->bindings[i]);
    self->bindings[i] = nullptr;
  }
}

static void collect_counts(sonde__recording *recording) {
  coverage *self = (coverage *)recording;
  for (int i = ENTERS; self->has_counts && i <= FALSE_BRANCHES; i++) {
    if (!self->bindings[i] || sonde_counts_take(self->bindings[i], collectors[i], self) == SONDE_OK)
      continue;
    pthread_mutex_lock(&recording->lock);
    recording->has_lost_data = true;
    pthread_mutex_unlock(&recording->lock);
  }
}

static bool is_coverage_empty(const sonde__recording *recording) {
  return !((const coverage *)recording)->results.files;
}

static void clear_coverage(sonde__recording *recording) {
  sonde__coverage_clear(recording->results);
}

static void reset_file_counts(const sonde__covered_file *file) {
  for (int kind = 0; kind < SONDE__ITEM_KIND_COUNT; kind++) {
    for (sonde__covered_item *item = file->items[kind]; item; item = item->hh.next)
      item->counts[0] = item->counts[1] = 0;
  }
}

// Resets the counts in a forked child. With --coverage.counts=false the child keeps them, because a
// site that ran before the fork is disabled and cannot be recorded again. Those counts saturate at
// 1, so the run's sum is unaffected.
static void reset_coverage_counts(sonde__recording *recording) {
  const sonde__coverage_results *results = recording->results;
  if (results->is_boolean) return;
  for (const sonde__covered_file *file = results->files; file; file = file->hh.next) {
    for (const sonde__covered_file *version = file; version; version = version->next_version)
      reset_file_counts(version);
  }
}

static sonde_status create_coverage(void *data, sonde_engine *engine,
                                    sonde_instrumenter *instrumenter, sonde_error *error) {
  static const sonde__recording_methods methods = {"coverage",
                                                   sonde__coverage_formats,
                                                   "no code was loaded from a file",
                                                   attach_coverage,
                                                   detach_coverage,
                                                   collect_counts,
                                                   is_coverage_empty,
                                                   clear_coverage,
                                                   reset_coverage_counts,
                                                   nullptr};
  coverage *self = data;
  self->recording.methods = &methods;
  self->recording.results = &self->results;
  self->recording.reader = &sonde__coverage_reader;
  self->recording.has_checkpoints = true;
  self->recording.destroy = clear_coverage;
  self->results.is_boolean = !self->has_counts;
  sonde_status status = sonde__recording_create(&self->recording, engine, instrumenter, error);
  if (status != SONDE_OK || self->fail_under <= 100) return status;
  return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                         "--coverage.fail-under must be from 0 to 100, not %" PRIu32,
                         self->fail_under);
}

static sonde_status check_threshold(coverage *self, sonde_error *error) {
  pthread_mutex_lock(&self->recording.lock);
  sonde__ratio statements = sonde__coverage_get_ratio(&self->results, nullptr, SONDE__STATEMENTS);
  pthread_mutex_unlock(&self->recording.lock);
  if (statements.total > 0 && statements.hit * 100 >= statements.total * self->fail_under)
    return SONDE_OK;
  return sonde_error_set(error, SONDE_BAD_STATE,
                         "statement coverage is below %" PRIu32 "%%: %" PRIu64 " of %" PRIu64
                         " statements ran",
                         self->fail_under, statements.hit, statements.total);
}

static sonde_status finalize_coverage(void *data, sonde_error *error) {
  coverage *self = data;
  sonde_status status = SONDE_OK;
  sonde__recording_exit_kind exit_kind = self->recording.exit_kind;
  if (self->recording.source_filter.include.count > 0 && exit_kind != SONDE__ENDS_BEFORE_START &&
      !self->recording.is_part_only) {
    status = self->recording.service.start(&self->recording.service, error);
    collect_counts(&self->recording);
    sonde__coverage_parse_unexecuted_files(&self->recording);
  }
  if (status == SONDE_OK) status = sonde__recording_finalize(self, error);
  // --coverage.fail-under does not apply to a forked child, which has only partial counts and whose
  // exit status must be the program's own.
  bool has_threshold =
      self->fail_under && exit_kind == SONDE__ENDS_NORMALLY && !self->recording.is_in_forked_child;
  return status == SONDE_OK && has_threshold ? check_threshold(self, error) : status;
}

const sonde_tool sonde_coverage = {
    .id = "coverage",
    .abi = SONDE_TOOL_ABI,
    .options = options,
    .data_size = sizeof(coverage),
    .create = create_coverage,
    .finalize = finalize_coverage,
    .dispose = sonde__recording_dispose,
    .services = sonde__recording_services,
};
