// Option declarations, for the engine and for tools.
//
// An option is bound to a struct field, in which the engine stores the parsed value. The field's
// type determines the option's type. The syntax is `--name=value` in the API, on the command line
// and in SONDE_OPTIONS.
//
//   typedef struct { const char *file; uint32_t depth; } tracer;
//
//   static const sonde_option options[] = {
//       {"trace", SONDE_OPTION(tracer, file), .value = "FILE", .implied = "", .help = "..."},
//       {"trace.depth", SONDE_OPTION(tracer, depth), .value = "N", .preset = "8", .help = "..."},
//       {},
//   };
#ifndef SONDE_OPTION_H
#define SONDE_OPTION_H

#include <sonde/base.h>

SONDE_BEGIN_C

// All values of a repeatable option, in the order specified. An option of any other type keeps only
// its last value.
typedef struct sonde_texts {
  const char **items;
  size_t count;
} sonde_texts;

typedef struct sonde_size {
  uint64_t bytes;
} sonde_size;

typedef struct sonde_duration {
  uint64_t nanoseconds;
} sonde_duration;

typedef enum sonde_option_type {
  SONDE_OPTION_FLAG,     // bool: `true` or `false`; the name alone means `true`
  SONDE_OPTION_NUMBER,   // uint32_t, in decimal
  SONDE_OPTION_COUNT,    // uint64_t, in decimal
  SONDE_OPTION_CHOICE,   // int: the index of one of the words in `value`, as in "on|off|eager"
  SONDE_OPTION_TEXT,     // const char *, owned by the engine
  SONDE_OPTION_TEXTS,    // sonde_texts, owned by the engine
  SONDE_OPTION_SIZE,     // sonde_size: "4096", "128K", "1.5M" or "2G", in powers of 1024
  SONDE_OPTION_DURATION, // sonde_duration: "500us", "20ms", "1.5s", "2m" or "1h"; or "0"
} sonde_option_type;

typedef struct sonde_option {
  const char *name; // for a tool: its id, optionally followed by a dot and a suffix
  sonde_option_type type;
  size_t offset;
  const char *value;   // the placeholder in help text, such as "FILE"; nullptr for a flag
  const char *preset;  // the default, in command-line syntax; if nullptr, the field is zero
  const char *implied; // the value if `=value` is omitted; if nullptr, a value is required
  const char *help;
} sonde_option;

// Expands to the initializers of `type` and `offset` for `field` of the struct type `owner`.
#define SONDE_OPTION(owner, field)           \
  .type = _Generic(((owner *)0)->field,      \
      bool: SONDE_OPTION_FLAG,               \
      uint32_t: SONDE_OPTION_NUMBER,         \
      uint64_t: SONDE_OPTION_COUNT,          \
      int: SONDE_OPTION_CHOICE,              \
      const char *: SONDE_OPTION_TEXT,       \
      sonde_size: SONDE_OPTION_SIZE,         \
      sonde_duration: SONDE_OPTION_DURATION, \
      sonde_texts: SONDE_OPTION_TEXTS),      \
  .offset = offsetof(owner, field)

SONDE_END_C

#endif
