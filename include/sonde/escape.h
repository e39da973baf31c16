// Escaping for guest strings in reports, pages and protocols, so that they cannot become markup.
//
// `text` may hold any bytes, NUL included. A byte that is not part of valid UTF-8 is written as a
// question mark, which preserves byte offsets. U+FFFE and U+FFFF count as invalid, as in XML.
//
// Ownership: `text` and `out` are borrowed for the call.
// Threads:   any.
// Errors:    a failed write sets the error indicator of `out`.
#ifndef SONDE_ESCAPE_H
#define SONDE_ESCAPE_H

#include <sonde/base.h>
#include <stdio.h>
#include <string.h>

SONDE_BEGIN_C

// Writes `text` as a quoted JSON string. The output is also safe inside an HTML script element.
void sonde_write_json_bytes(const char *text, size_t length, FILE *out);

// Writes `text` escaped as the content of an XML or HTML element or attribute. Control characters
// other than tab are written as question marks.
void sonde_write_xml_bytes(const char *text, size_t length, FILE *out);

// Writes `text` unescaped, with each invalid UTF-8 byte replaced by a question mark.
void sonde_write_valid_utf8(const char *text, size_t length, FILE *out);

// Variants of sonde_write_json_bytes and sonde_write_xml_bytes for a NUL-terminated string.
SONDE_INLINE void sonde_write_json_string(const char *text, FILE *out) {
  sonde_write_json_bytes(text, strlen(text), out);
}

SONDE_INLINE void sonde_write_xml_string(const char *text, FILE *out) {
  sonde_write_xml_bytes(text, strlen(text), out);
}

SONDE_END_C

#endif
