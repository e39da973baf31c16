// Sources and source sections.
//
// A source is immutable and reference-counted. Offsets are 0-based byte offsets. Lines and columns
// are 1-based, and columns count bytes. A line ends with LF, CRLF or CR.
#ifndef SONDE_SOURCE_H
#define SONDE_SOURCE_H

#include <sonde/base.h>

SONDE_BEGIN_C

static constexpr int SONDE_MAX_SOURCE_LENGTH = INT32_MAX;

typedef struct sonde_source_info {
  const char *name; // the display name; required
  const char *path; // the file that contains the text, or nullptr
  const char *text; // arbitrary bytes; the source's copy is NUL-terminated
  size_t length;
  bool internal; // part of a language or tool, not of the user's program
} sonde_source_info;

// Creates a source from text in memory.
//
// Ownership: makes a deep copy of `info`; the caller owns one reference to `*out`.
// Threads:   any.
// Errors:    SONDE_BAD_ARGUMENT if `info->name` is nullptr or `info->length` exceeds
//            SONDE_MAX_SOURCE_LENGTH; SONDE_NO_MEMORY.
sonde_status sonde_source_new(const sonde_source_info *info, sonde_source **out,
                              sonde_error *error);

// Creates a source from the file at `path`, or from standard input if `path` is nullptr, and strips
// a UTF-8 byte-order mark. The source's `name` is `path` unchanged (or "stdin"), and its `path` is
// absolute.
//
// Ownership: the caller owns one reference to `*out`.
// Threads:   any.
// Errors:    SONDE_IO_ERROR ("cannot open PATH: CAUSE"); any error of sonde_source_new.
sonde_status sonde_source_read(const char *path, sonde_source **out, sonde_error *error);

// Increment or decrement the reference count of `self`.
//
// Ownership: sonde_source_retain adds a reference and returns `self`. sonde_source_release removes
//            a reference, and accepts nullptr.
// Threads:   any.
// Errors:    none.
sonde_source *sonde_source_retain(sonde_source *self);
void sonde_source_release(sonde_source *self);

// Returns the name, path and text of the source.
//
// Ownership: the result is borrowed for the lifetime of `self`.
// Threads:   any.
// Errors:    none.
const sonde_source_info *sonde_source_describe(const sonde_source *self);

typedef struct sonde_position {
  uint32_t line, column;
} sonde_position;

// A half-open byte range of a source. A nullptr `source` means no section.
typedef struct sonde_section {
  sonde_source *source; // borrowed from the root
  uint32_t start, length;
} sonde_section;

// Return the line and column of `offset`, or of the first or last byte of `section`, in logarithmic
// time.
//
// Ownership: borrows the source, which must not be nullptr.
// Threads:   any.
// Errors:    none; an offset beyond the end of the text is clamped.
sonde_position sonde_source_position(const sonde_source *self, uint32_t offset);
sonde_position sonde_section_first(sonde_section section);
sonde_position sonde_section_last(sonde_section section);

// Returns the section of `line`, excluding its line terminator.
//
// Ownership: borrows `self`.
// Threads:   any.
// Errors:    none; if `line` is out of range, the result is an empty section at the end of the
//            text.
sonde_section sonde_source_line(sonde_source *self, uint32_t line);

SONDE_END_C

#endif
