#include "filter.h"
#include <stdlib.h>
#include <string.h>

static bool matches_function_name(void *data, const char *name) {
  return name && strcmp(name, ((const sonde__script_filter *)data)->name) == 0;
}

static sonde_status parse_line_range(sonde__script_filter *self, const char *text,
                                     sonde_error *error) {
  char *end;
  long first = strtol(text, &end, 10);
  long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
  if (*end || first < 1 || last < first || last >= INT32_MAX) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "invalid line '%s'; expected a number or a range such as 3-5", text);
  }
  self->lines = (sonde_range){(int32_t)first, (int32_t)last + 1};
  self->filter.first_lines = (sonde_ranges){&self->lines, 1};
  return SONDE_OK;
}

// Rejects a tag that no language defines, because it would match nothing and is probably a typo.
static sonde_status parse_tag(sonde__script_filter *self, const sonde__script_tool *tool,
                              const char *name, sonde_error *error) {
  sonde_tags tag = 0;
  sonde_status status = sonde_tag_named(tool->instrumenter, name, &tag, error);
  if (status != SONDE_OK) return status;
  self->filter.tags |= tag;
  if (tag < SONDE_FIRST_OWN_TAG) return SONDE_OK;
  for (const sonde_language *const *language = sonde_engine_languages(tool->engine); *language;
       language++) {
    for (const char *const *own_tag = (*language)->own_tags; own_tag && *own_tag; own_tag++) {
      if (strcmp(*own_tag, name) == 0) return SONDE_OK;
    }
  }
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "no language defines the tag '%s'", name);
}

static sonde_status parse_criterion(sonde__script_filter *self, const sonde__script_tool *tool,
                                    const char *key, const char *value, sonde_error *error) {
  sonde_filter *filter = &self->filter;
  if (strcmp(key, "tag") == 0) return parse_tag(self, tool, value, error);
  if (strcmp(key, "line") == 0 && !filter->first_lines.items)
    return parse_line_range(self, value, error);
  if (strcmp(key, "file") == 0 && !filter->include) {
    self->files[0] = value;
    filter->include = self->files;
  } else if (strcmp(key, "language") == 0 && !filter->languages) {
    self->languages[0] = value;
    filter->languages = self->languages;
  } else if (strcmp(key, "function") == 0 && !filter->root_name) {
    self->name = value;
    filter->root_name = matches_function_name;
  } else {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "unknown or repeated key '%s'; a filter accepts tag, and at most one "
                           "each of file, function, "
                           "line and language",
                           key);
  }
  return SONDE_OK;
}

static char *trim_spaces(char *text) {
  text += strspn(text, " ");
  for (char *end = text + strlen(text); end > text && end[-1] == ' '; end--) end[-1] = '\0';
  return text;
}

sonde_status sonde__script_filter_parse(sonde__script_filter *self, const sonde__script_tool *tool,
                                        char *text, sonde_error *error) {
  self->filter = (sonde_filter){.skip_internal = true, .predicate_data = self};
  sonde_status status = SONDE_OK;
  for (char *rest = text; status == SONDE_OK && rest;) {
    char *value = trim_spaces(strsep(&rest, ","));
    if (!*value) continue;
    const char *key = trim_spaces(strsep(&value, "="));
    if (!value) return sonde_error_set(error, SONDE_BAD_ARGUMENT, "'%s' is not KEY=VALUE", key);
    status = parse_criterion(self, tool, key, trim_spaces(value), error);
  }
  return status;
}
