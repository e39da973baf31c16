#include "runtime/options.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

constexpr size_t MAX_SUGGESTION_LENGTH = 64;
constexpr int HELP_COLUMN = 30;

static void *get_option_field(const sonde__option_group *group, const sonde_option *option) {
  return (char *)group->values + option->offset;
}

static size_t get_field_size(const sonde_option *option) {
  switch (option->type) {
  case SONDE_OPTION_FLAG: return sizeof(bool);
  case SONDE_OPTION_NUMBER: return sizeof(uint32_t);
  case SONDE_OPTION_COUNT: return sizeof(uint64_t);
  case SONDE_OPTION_CHOICE: return sizeof(int);
  case SONDE_OPTION_TEXT: return sizeof(const char *);
  case SONDE_OPTION_TEXTS: return sizeof(sonde_texts);
  case SONDE_OPTION_SIZE: return sizeof(sonde_size);
  case SONDE_OPTION_DURATION: return sizeof(sonde_duration);
  }
  return 0;
}

void sonde__options_zero_fields(const sonde__option_group *group) {
  for (const sonde_option *option = group->options; option && option->name; option++) {
    memset(get_option_field(group, option), 0, get_field_size(option));
  }
}

void sonde__options_copy_fields(const sonde__option_group *group, void *destination) {
  for (const sonde_option *option = group->options; option && option->name; option++) {
    memcpy((char *)destination + option->offset, get_option_field(group, option),
           get_field_size(option));
  }
}

static bool equals_substring(const char *word, const char *text, size_t length) {
  return strlen(word) == length && memcmp(word, text, length) == 0;
}

// Returns the index of `word` in `choices`, which has the form "one|two|three", or -1 if `word` is
// not a choice.
static int find_choice(const char *choices, const char *word) {
  for (int index = 0;; index++) {
    size_t length = strcspn(choices, "|");
    if (equals_substring(word, choices, length)) return index;
    if (!choices[length]) return -1;
    choices += length + 1;
  }
}

static bool parse_count(const char *text, uint64_t *out) {
  if (!*text || text[strspn(text, "0123456789")]) return false;
  *out = strtoull(text, nullptr, 10);
  return *out <= INT64_MAX;
}

static bool parse_uint32(const char *text, uint32_t *out) {
  uint64_t count = 0;
  bool is_valid = parse_count(text, &count) && count <= UINT32_MAX;
  *out = (uint32_t)count;
  return is_valid;
}

typedef struct unit {
  const char *suffix;
  uint64_t factor;
} unit;

static const unit sizes[] = {{"", 1}, {"K", 1 << 10}, {"M", 1 << 20}, {"G", 1 << 30}, {0}};
static const unit durations[] = {{"us", 1000},       {"ms", 1000000},      {"s", 1000000000},
                                 {"m", 60000000000}, {"h", 3600000000000}, {0}};

// Parses `text` as a decimal number followed by a suffix from `units`, and stores the scaled value
// in `*out`. Returns false if `text` is invalid. Avoids strtod, whose decimal point depends on the
// locale.
static bool parse_quantity(const char *text, const unit *units, uint64_t *out) {
  size_t length = strspn(text, "0123456789.");
  while (units->suffix && strcasecmp(units->suffix, text + length) != 0) units++;
  double number = 0, scale = 0;
  for (size_t i = 0; i < length; i++) {
    if (text[i] == '.' && (scale > 0 || length == 1)) return false;
    if (text[i] != '.') number = number * 10 + (text[i] - '0');
    scale = text[i] == '.' ? 1 : scale * 10;
  }
  number = ceil(number * (double)units->factor / (scale > 0 ? scale : 1));
  if (length == 0 || !(number < 0x1p63)) return false;
  *out = (uint64_t)number;
  return units->suffix || strcmp(text, "0") == 0;
}

[[nodiscard]] static bool replace_string(const char **field, const char *string) {
  char *copy = strdup(string);
  if (!copy) return false;
  free((char *)*field);
  *field = copy;
  return true;
}

[[nodiscard]] static bool append_string(sonde_texts *list, const char *string) {
  const char **items = reallocarray(list->items, list->count + 1, sizeof *items);
  if (!items) return false;
  list->items = items;
  items[list->count] = nullptr;
  return replace_string(&items[list->count++], string);
}

static sonde_status parse_and_store_value(const sonde_option *option, void *field, const char *text,
                                          sonde_error *error) {
  const char *expected = nullptr;
  bool has_memory = true;
  switch (option->type) {
  case SONDE_OPTION_FLAG:
    *(bool *)field = strcmp(text, "true") == 0;
    if (find_choice("true|false", text) < 0) expected = "true|false";
    break;
  case SONDE_OPTION_NUMBER:
    if (!parse_uint32(text, field)) expected = "an integer from 0 to 4294967295";
    break;
  case SONDE_OPTION_COUNT:
    if (!parse_count(text, field)) expected = "an integer from 0 to 9223372036854775807";
    break;
  case SONDE_OPTION_SIZE:
    if (!parse_quantity(text, sizes, field)) expected = "a size such as 4096, 128K, 64M or 2G";
    break;
  case SONDE_OPTION_DURATION:
    if (!parse_quantity(text, durations, field))
      expected = "a time such as 500us, 20ms, 1.5s or 2m";
    break;
  case SONDE_OPTION_CHOICE:
    *(int *)field = find_choice(option->value, text);
    if (*(int *)field < 0) expected = option->value;
    break;
  case SONDE_OPTION_TEXT: has_memory = replace_string(field, text); break;
  case SONDE_OPTION_TEXTS: has_memory = append_string(field, text); break;
  }
  if (!has_memory)
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory storing the value of --%s",
                           option->name);
  if (!expected) return SONDE_OK;
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "--%s takes %s, not '%s'", option->name,
                         expected, text);
}

// Returns the Levenshtein distance between `candidate` and the first `length` bytes of `input`.
// `length` is at most MAX_SUGGESTION_LENGTH.
static size_t compute_edit_distance(const char *candidate, const char *input, size_t length) {
  size_t row[MAX_SUGGESTION_LENGTH + 1];
  for (size_t i = 0; i <= length; i++) row[i] = i;
  for (; *candidate; candidate++) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i <= length; i++) {
      size_t substitution_cost = diagonal + (*candidate != input[i - 1]);
      diagonal = row[i];
      row[i] = MIN(substitution_cost, MIN(row[i], row[i - 1]) + 1);
    }
  }
  return row[length];
}

static sonde_status set_unknown_option_error(const sonde__option_group *groups, const char *name,
                                             size_t length, sonde_error *error) {
  const char *nearest = nullptr;
  size_t compared_length = MIN(length, MAX_SUGGESTION_LENGTH);
  size_t min_distance = compared_length / 3 + 2; // a larger distance is unlikely to be a typo
  for (const sonde__option_group *group = groups; group; group = group->next) {
    for (const sonde_option *option = group->options; option && option->name; option++) {
      size_t distance = compute_edit_distance(option->name, name, compared_length);
      if (distance >= min_distance) continue;
      min_distance = distance;
      nearest = option->name;
    }
  }
  (void)sonde_error_set(error, SONDE_BAD_ARGUMENT, "unknown option --%.*s", (int)length, name);
  if (!nearest || !error) return SONDE_BAD_ARGUMENT;
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "%s; did you mean --%s?",
                         sonde_error_message(error), nearest);
}

static const char *get_implied_value(const sonde_option *option) {
  return option->type == SONDE_OPTION_FLAG ? "true" : option->implied;
}

// Returns whether `value` is a relative path, according to the placeholder of `option`.
static bool is_relative_path(const sonde_option *option, const char *value) {
  if (!option->value || !*value || *value == '/') return false;
  if (strcmp(option->value, "SOCKET") == 0) return !strchr(value, ':');
  return find_choice("FILE|DIR|PATH|LIBRARY", option->value) >= 0;
}

// Stores `value`, which is resolved against `directory` if it is a relative path. `directory` may
// be nullptr.
static sonde_status store_value(const sonde__option_group *group, const sonde_option *option,
                                const char *value, const char *directory, sonde_error *error) {
  char *path = nullptr;
  if (directory && is_relative_path(option, value) &&
      asprintf(&path, "%s/%s", directory, value) < 0) {
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory resolving the value of --%s",
                           option->name);
  }
  sonde_status status =
      parse_and_store_value(option, get_option_field(group, option), path ? path : value, error);
  free(path);
  return status;
}

static sonde_status parse_option(sonde__option_group *groups, const char *text,
                                 const char *directory, sonde_error *error) {
  const char *name = strncmp(text, "--", 2) == 0 ? text + 2 : text;
  size_t length = strcspn(name, "=");
  for (sonde__option_group *group = groups; group; group = group->next) {
    for (const sonde_option *option = group->options; option && option->name; option++) {
      if (!equals_substring(option->name, name, length)) continue;
      const char *value = name[length] ? name + length + 1 : get_implied_value(option);
      if (!value) {
        return sonde_error_set(error, SONDE_BAD_ARGUMENT, "--%s requires a value: --%s=%s",
                               option->name, option->name, option->value);
      }
      group->is_set = true;
      return store_value(group, option, value, directory, error);
    }
  }
  return groups->ignores_unknown ? SONDE_OK : set_unknown_option_error(groups, name, length, error);
}

// Copies `text` to `word`, up to the first whitespace outside double quotes, and removes the
// quotes. Inside quotes, "" is a literal quote. Returns the end position in `text`, or nullptr if a
// quote is unterminated.
static const char *copy_word(const char *text, char *word) {
  bool is_quoted = false;
  for (; *text && (is_quoted || !strchr(" \t\r\n", *text)); text++) {
    if (is_quoted && text[0] == '"' && text[1] == '"') {
      *word++ = *text++;
    } else if (*text == '"') {
      is_quoted = !is_quoted;
    } else {
      *word++ = *text;
    }
  }
  *word = '\0';
  return is_quoted ? nullptr : text;
}

// The word --base-directory=DIR sets the base of the relative paths in the following words. An
// empty DIR restores the working directory.
static sonde_status parse_environment(sonde__option_group *groups, const char *text,
                                      sonde_error *error) {
  static const char directory_prefix[] = "--base-directory=";
  size_t size = strlen(text) + 1;
  char *word = malloc(2 * size);
  if (!word) return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory parsing SONDE_OPTIONS");
  char *directory = word + size;
  *directory = '\0';
  sonde_status status = SONDE_OK;
  while (status == SONDE_OK && text && *text) {
    const char *start = text + strspn(text, " \t\r\n");
    text = copy_word(start, word);
    if (!text) {
      status =
          sonde_error_set(error, SONDE_BAD_ARGUMENT, "unterminated double quote in '%s'", start);
    } else if (strncmp(word, directory_prefix, strlen(directory_prefix)) == 0) {
      const char *value = word + strlen(directory_prefix);
      memcpy(directory, value, strlen(value) + 1);
    } else if (*word) {
      status = parse_option(groups, word, *directory ? directory : nullptr, error);
    }
  }
  free(word);
  if (status == SONDE_OK || !error) return status;
  return sonde_error_set(error, status, "in SONDE_OPTIONS: %s", sonde_error_message(error));
}

static sonde_status store_defaults(const sonde__option_group *groups, sonde_error *error) {
  for (const sonde__option_group *group = groups; group; group = group->next) {
    for (const sonde_option *option = group->options; option && option->name; option++) {
      if (!option->preset) continue;
      sonde_status status =
          parse_and_store_value(option, get_option_field(group, option), option->preset, error);
      if (status != SONDE_OK) return status;
    }
  }
  return SONDE_OK;
}

sonde_status sonde__options_parse(sonde__option_group *groups, const char *environment,
                                  const char *const *arguments, sonde_error *error) {
  sonde_status status = store_defaults(groups, error);
  if (status == SONDE_OK && environment) status = parse_environment(groups, environment, error);
  for (; status == SONDE_OK && arguments && *arguments; arguments++)
    status = parse_option(groups, *arguments, nullptr, error);
  return status;
}

void sonde__options_clear(const sonde__option_group *group) {
  for (const sonde_option *option = group->options; option && option->name; option++) {
    if (option->type == SONDE_OPTION_TEXT) {
      free(*(char **)get_option_field(group, option));
    } else if (option->type == SONDE_OPTION_TEXTS) {
      const sonde_texts *list = get_option_field(group, option);
      for (size_t i = 0; i < list->count; i++) free((char *)list->items[i]);
      free(list->items);
    }
  }
}

void sonde__options_print(const sonde_option *options, FILE *out) {
  for (const sonde_option *option = options; option && option->name; option++) {
    int width = fprintf(out, "  --%s", option->name);
    if (option->value) width += fprintf(out, option->implied ? "[=%s]" : "=%s", option->value);
    fprintf(out, "%*s%s", MAX(HELP_COLUMN - width, 2), "", option->help);
    if (option->preset) fprintf(out, " (default: %s)", option->preset);
    fputc('\n', out);
  }
}
