// The option parser, for both the engine and tools.
#ifndef SONDE_RUNTIME_OPTIONS_H
#define SONDE_RUNTIME_OPTIONS_H

#include <sonde/option.h>
#include <stdio.h>

// The options of the engine or of one tool, and the struct that receives their values. The options'
// fields must initially be zero. No other part of the struct is accessed.
typedef struct sonde__option_group {
  const sonde_option *options; // may be nullptr
  void *values;
  bool is_set;          // at least one option was specified explicitly
  bool ignores_unknown; // skip unknown options; read from the first group only
  struct sonde__option_group *next;
} sonde__option_group;

// Stores the default values in `groups`, and then parses the options in `environment` followed by
// those in `arguments`. `environment` and `arguments` may be nullptr. The caller must call
// sonde__options_clear for each group, even on failure.
sonde_status sonde__options_parse(sonde__option_group *groups, const char *environment,
                                  const char *const *arguments, sonde_error *error);

// Sets the options' fields in `group->values` to zero.
void sonde__options_zero_fields(const sonde__option_group *group);

// Copies the options' fields from `group->values` to `destination`, a struct of the same type.
void sonde__options_copy_fields(const sonde__option_group *group, void *destination);

// Frees the strings and lists in `group->values`.
void sonde__options_clear(const sonde__option_group *group);

// Writes one line of help text for each option. `options` may be nullptr.
void sonde__options_print(const sonde_option *options, FILE *out);

#endif
