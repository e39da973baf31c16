#include "unexecuted_files.h"
#include "report.h"
#include "results.h"
#include <fts.h>

static bool is_unexecuted_file(sonde__recording *recording, const char *path) {
  if (!sonde__source_filter_matches(&recording->source_filter,
                                    &(sonde_source_info){path, .path = path}))
    return false;
  pthread_mutex_lock(&recording->lock);
  bool is_recorded = sonde__coverage_find_file(recording->results, path) != nullptr;
  pthread_mutex_unlock(&recording->lock);
  return !is_recorded;
}

// Creates a context without memory and step limits, because the program's limits must not apply to
// parsing the unexecuted files.
static sonde_status create_unlimited_context(sonde_engine *engine, const sonde_language *language,
                                             sonde_context **out, sonde_error *error) {
  sonde_status status = sonde_context_new(engine, language->id, out, error);
  if (status != SONDE_OK) return status;
  sonde_context_limit_memory(*out, 0);
  return sonde_context_limit_steps(*out, 0, error);
}

static void parse_file(sonde__recording *recording, const sonde_language *language,
                       const char *path) {
  sonde_error error = {};
  sonde_source *source = nullptr;
  sonde_context *context = nullptr;
  sonde_program *program;
  if (sonde_source_read(path, &source, &error) != SONDE_OK ||
      create_unlimited_context(recording->engine, language, &context, &error) != SONDE_OK ||
      sonde_program_parse(context, source, &program, &error) != SONDE_OK) {
    FILE *diagnostics = sonde_engine_output(recording->engine, SONDE_STDERR);
    fputs("sonde: coverage skips ", diagnostics);
    sonde__write_escaped(sonde__get_relative_path(&recording->source_filter, path), '\0',
                         diagnostics);
    fputs(", which was never loaded: ", diagnostics);
    sonde__write_escaped(sonde_error_message(&error), '\0', diagnostics);
    fputc('\n', diagnostics);
  }
  sonde_context_delete(context);
  sonde_source_release(source);
  sonde_error_clear(&error);
}

static void parse_file_if_unexecuted(sonde__recording *recording, const char *name) {
  const sonde_language *language =
      sonde__find_language_for_file(sonde_engine_languages(recording->engine), name);
  char *path = language ? realpath(name, nullptr) : nullptr;
  if (path && is_unexecuted_file(recording, path)) parse_file(recording, language, path);
  free(path);
}

// Does not follow symbolic links below `root_directory`, and skips hidden directories.
static void search_directory(sonde__recording *recording, char *root_directory) {
  FTS *traversal = fts_open((char *[]){root_directory, nullptr},
                            FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, nullptr);
  if (!traversal) return;
  for (FTSENT *entry; (entry = fts_read(traversal));) {
    bool is_hidden = entry->fts_level > 0 && entry->fts_name[0] == '.';
    if (entry->fts_info == FTS_D && is_hidden) fts_set(traversal, entry, FTS_SKIP);
    if (entry->fts_info == FTS_F) parse_file_if_unexecuted(recording, entry->fts_path);
  }
  fts_close(traversal);
}

void sonde__coverage_parse_unexecuted_files(sonde__recording *recording) {
  const sonde__source_filter *source_filter = &recording->source_filter;
  for (size_t i = 0; source_filter->directory && i < source_filter->include.count; i++) {
    // Start the search at the longest directory prefix of the pattern that has no wildcard.
    const char *pattern = source_filter->include.items[i];
    size_t prefix_length = strcspn(pattern, "*?[\\");
    while (pattern[prefix_length] && prefix_length > 0 && pattern[prefix_length - 1] != '/')
      prefix_length--;
    char *root_directory;
    const char *base = pattern[0] == '/' ? "" : source_filter->directory;
    if (asprintf(&root_directory, "%s%s%.*s", base, *base ? "/" : "", (int)prefix_length, pattern) <
        0)
      continue;
    search_directory(recording, root_directory);
    free(root_directory);
  }
}
