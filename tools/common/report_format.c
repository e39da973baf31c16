#include "report_format.h"
#include <inttypes.h>

uint64_t sonde__compute_digest(const char *text, size_t length) {
  uint64_t digest = UINT64_C(0xCBF29CE484222325);
  for (size_t i = 0; i < length; i++) {
    digest = (digest ^ (unsigned char)text[i]) * UINT64_C(0x100000001B3);
  }
  return digest;
}

void sonde__write_percentage(uint64_t numerator, uint64_t denominator, FILE *out) {
  uint64_t tenths = denominator ? (uint64_t)((unsigned __int128)numerator * 1000 / denominator) : 0;
  fprintf(out, "%3" PRIu64 ".%" PRIu64 "%%", tenths / 10, tenths % 10);
}

static const char base_style[] = {
#embed "../web/base.css" suffix(, 0)
};

void sonde__write_html_header(const char *title, const char *style, FILE *out) {
  fprintf(out,
          "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
          "<meta name=\"viewport\" content=\"width=device-width\">\n"
          "<title>%s</title>\n<style>\n"
          "%s%s</style>\n</head>\n<body>\n<h1>%s</h1>\n",
          title, base_style, style, title);
}

void sonde__write_html_footer(FILE *out) {
  fputs("</body>\n</html>\n", out);
}
