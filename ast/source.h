// Private source functions. A weak reference prevents reuse of a source's address, but does not
// retain its text.
#ifndef SONDE_AST_SOURCE_H
#define SONDE_AST_SOURCE_H

#include <sonde/source.h>

void sonde__source_retain_weak(sonde_source *self);
void sonde__source_release_weak(sonde_source *self);

// Acquires a strong reference from a weak reference. Returns false if the source has expired.
bool sonde__source_try_retain(sonde_source *self);

// Returns true if only weak references to `self` remain.
bool sonde__source_is_expired(sonde_source *self);

// Converts `position` to a byte offset, and stores it in `*offset`. Returns false if the line does
// not exist. Column 0 means the first non-whitespace character, and a column beyond the end of the
// line is clamped.
bool sonde__source_find_offset(const sonde_source *self, sonde_position position, uint32_t *offset);

#endif
