// Encodes graphs as commands. Linked into both the host and the worker.
#include "compiler/dump/graph_encoder.h"
#include "ast/utf8.h"
#include <stdarg.h>
#include <string.h>

constexpr size_t MAX_STRING_SIZE = 400;

// Returns the length in bytes of the printable character at `string`, or 0 if there is none.
static size_t get_printable_character_length(const unsigned char *string) {
  bool is_control = string[0] < ' ' || string[0] == 0x7F || (string[0] == 0xC2 && string[1] < 0xA0);
  return is_control ? 0 : sonde__get_utf8_length(string, SIZE_MAX); // a NUL terminates any sequence
}

void sonde__replace_unprintable_characters(char *string) {
  while (*string) {
    size_t length = get_printable_character_length((unsigned char *)string);
    if (length == 0) *string = '?';
    string += length ? length : 1;
  }
}

[[gnu::format(printf, 2, 0)]] static void write_formatted_string(FILE *out, const char *format,
                                                                 va_list arguments) {
  char string[MAX_STRING_SIZE];
  (void)vsnprintf(string, sizeof string, format, arguments);
  sonde__replace_unprintable_characters(string);
  fwrite(string, 1, strlen(string) + 1, out);
}

SONDE__CHECK_PRINTF_FORMAT(2) static void write_string(FILE *out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_formatted_string(out, format, arguments);
  va_end(arguments);
}

static void write_command(FILE *out, sonde__graph_command command, const char *string,
                          uint32_t number) {
  write_string(out, "%c%s", command, string);
  write_string(out, "%u", number);
}

void sonde__encode_group_begin(FILE *out, const char *name) {
  write_command(out, SONDE__COMMAND_OPEN_GROUP, name, 0);
}

void sonde__encode_group_end(FILE *out) {
  write_command(out, SONDE__COMMAND_CLOSE_GROUP, "", 0);
}

void sonde__encode_graph_begin(FILE *out, sonde_graph_type type, const char *title, bool is_clean) {
  write_command(out, SONDE__COMMAND_BEGIN_GRAPH, title, type << 1 | is_clean);
}

void sonde__encode_graph_end(FILE *out) {
  write_command(out, SONDE__COMMAND_END_GRAPH, "", 0);
}

void sonde__encode_block(FILE *out) {
  write_command(out, SONDE__COMMAND_BLOCK, "", 0);
}

void sonde__encode_block_successor(FILE *out, uint32_t block) {
  write_command(out, SONDE__COMMAND_BLOCK_SUCCESSOR, "", block);
}

void sonde__encode_node(FILE *out, const char *kind, const char *label, ...) {
  va_list arguments;
  va_start(arguments, label);
  write_string(out, "%c%s", SONDE__COMMAND_NODE, kind);
  write_formatted_string(out, label, arguments);
  va_end(arguments);
}

void sonde__encode_property(FILE *out, const char *name, const char *value, ...) {
  va_list arguments;
  va_start(arguments, value);
  write_string(out, "%c%s", SONDE__COMMAND_PROPERTY, name);
  write_formatted_string(out, value, arguments);
  va_end(arguments);
}

void sonde__encode_edge(FILE *out, sonde__graph_command command, uint32_t node, const char *name,
                        ...) {
  va_list arguments;
  va_start(arguments, name);
  fputc((int)command, out);
  write_formatted_string(out, name, arguments);
  write_string(out, "%u", node);
  va_end(arguments);
}
