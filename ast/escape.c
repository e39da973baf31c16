#include "ast/utf8.h"
#include <sonde/escape.h>

// Returns true if the ASCII character `byte` needs no escaping in any output format.
static bool is_safe_ascii(char byte) {
  return byte >= ' ' && byte != '"' && byte != '&' && byte != '\'' && byte != '<' && byte != '>' &&
         byte != '\\';
}

static void write_encoded_text(int (*write_ascii)(int byte, FILE *out), const char *text,
                               size_t length, FILE *out) {
  size_t written = 0;
  for (size_t offset = 0; offset < length;) {
    size_t size = sonde__get_utf8_length((const unsigned char *)text + offset, length - offset);
    if (size > 1 || (size == 1 && is_safe_ascii(text[offset]))) {
      offset += size;
      continue;
    }
    fwrite(text + written, 1, offset - written, out);
    write_ascii(size ? text[offset] : '?', out);
    written = ++offset;
  }
  fwrite(text + written, 1, length - written, out);
}

void sonde_write_valid_utf8(const char *text, size_t length, FILE *out) {
  write_encoded_text(fputc, text, length, out);
}

static int write_json_byte(int byte, FILE *out) {
  if (byte == '\n') return fputs("\\n", out);
  if (byte == '"' || byte == '\\') return fprintf(out, "\\%c", byte);
  return byte < ' ' || byte == '<' ? fprintf(out, "\\u%04x", (unsigned)byte) : fputc(byte, out);
}

void sonde_write_json_bytes(const char *text, size_t length, FILE *out) {
  fputc('"', out);
  write_encoded_text(write_json_byte, text, length, out);
  fputc('"', out);
}

static int write_markup_byte(int byte, FILE *out) {
  if (byte < ' ' && byte != '\t') return fputc('?', out);
  return strchr("<>&\"'", byte) ? fprintf(out, "&#%d;", byte) : fputc(byte, out);
}

void sonde_write_xml_bytes(const char *text, size_t length, FILE *out) {
  write_encoded_text(write_markup_byte, text, length, out);
}
