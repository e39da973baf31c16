// Formatting helpers shared by several report formats.
#ifndef SONDE_TOOLS_REPORT_FORMAT_H
#define SONDE_TOOLS_REPORT_FORMAT_H

#include <sonde/escape.h>

// Returns the 64-bit FNV-1a hash of `text`, which identifies a source's contents in reports.
uint64_t sonde__compute_digest(const char *text, size_t length);

// Writes a percentage with one decimal, such as " 66.6%". Rounds down, so it is 100.0% only if
// `numerator` equals `denominator`.
void sonde__write_percentage(uint64_t numerator, uint64_t denominator, FILE *out);

// sonde__write_html_header and sonde__write_html_footer write the start and the end of a
// self-contained HTML page, whose content security policy blocks external resources.
void sonde__write_html_header(const char *title, const char *style, FILE *out);
void sonde__write_html_footer(FILE *out);

#endif
