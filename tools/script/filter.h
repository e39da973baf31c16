// The parser for hook filters, such as "tag=statement, file=*.lua, line=3-5".
#ifndef SONDE_SCRIPT_FILTER_H
#define SONDE_SCRIPT_FILTER_H

#include "script_internal.h"

// Self-referential: `filter` points to the other fields, so the struct must not be moved.
typedef struct sonde__script_filter {
  sonde_filter filter;
  sonde_range lines;
  const char *files[2], *languages[2], *name;
} sonde__script_filter;

// `self` must be zero-initialized. Tokenizes `text` in place, and `self` keeps pointers into it.
sonde_status sonde__script_filter_parse(sonde__script_filter *self, const sonde__script_tool *tool,
                                        char *text, sonde_error *error);

#endif
