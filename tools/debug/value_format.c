// Formats guest values for display. At most MAX_PREVIEW_MEMBERS members of a value are printed,
// without recursion, so cyclic and very large values need no special handling.
#include "session.h"
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t MAX_PREVIEW_MEMBERS = 100;
constexpr size_t KEY_WIDTH = 200;
constexpr size_t MEMBER_WIDTH = 40;

typedef struct display_string {
  char *bytes; // nullptr on allocation failure
  size_t length;
} display_string;

static display_string get_display_string(const sonde_frame *frame, sonde_value value) {
  display_string self = {};
  FILE *out = open_memstream(&self.bytes, &self.length);
  if (!out) return self;
  sonde_context_display(sonde_frame_context(frame), value, out);
  if (fclose(out) != 0) self.length = 0;
  return self;
}

static void write_quoted_string(display_string text, size_t width, FILE *out) {
  size_t prefix_length = text.length < width ? text.length : width;
  // Extend `prefix_length` by up to 3 continuation bytes to avoid splitting a UTF-8 sequence.
  for (int i = 0;
       i < 3 && prefix_length < text.length && (text.bytes[prefix_length] & 0xC0) == 0x80; i++)
    prefix_length++;
  fputc('"', out);
  for (size_t i = 0; i < prefix_length; i++) {
    static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    unsigned char byte = (unsigned char)text.bytes[i];
    const char *found = byte ? strchr(special, byte) : nullptr;
    if (found) {
      fprintf(out, "\\%c", letters[found - special]);
    } else if (byte < ' ' || byte == 0x7F) {
      fprintf(out, "\\x%02X", byte);
    } else {
      fputc(byte, out);
    }
  }
  fputc('"', out);
  if (prefix_length < text.length) fprintf(out, "... (%zu bytes)", text.length);
}

static void write_value_without_members(const sonde_frame *frame, sonde_value value, size_t width,
                                        FILE *out) {
  if (!sonde_value_get_info(frame, value).is_text) {
    sonde_context_display(sonde_frame_context(frame), value, out);
    return;
  }
  display_string text = get_display_string(frame, value);
  write_quoted_string(text, width, out);
  free(text.bytes);
}

static bool is_identifier(display_string text) {
  if (!text.bytes || text.length == 0 || text.length > KEY_WIDTH ||
      isdigit((unsigned char)*text.bytes)) {
    return false;
  }
  for (size_t i = 0; i < text.length; i++) {
    if (!isalnum((unsigned char)text.bytes[i]) && text.bytes[i] != '_') return false;
  }
  return true;
}

void sonde__format_member_name(const sonde_frame *frame, const sonde_member *member, FILE *out) {
  bool is_text = !member->name && sonde_value_get_info(frame, member->key).is_text;
  display_string text = is_text ? get_display_string(frame, member->key) : (display_string){};
  if (member->name) {
    fputs(member->name, out);
  } else if (is_identifier(text)) {
    fwrite(text.bytes, 1, text.length, out);
  } else {
    fputc('[', out);
    write_value_without_members(frame, member->key, KEY_WIDTH, out);
    fputc(']', out);
  }
  free(text.bytes);
}

typedef struct preview {
  const sonde_frame *frame;
  FILE *out;
  long end; // the offset in `out` at which to stop writing members
  size_t element_count, index, written_count;
  bool is_truncated;
} preview;

// Writes one member of a value preview. Skips members that have a `name`, such as "(metatable)",
// because they are metadata.
static bool write_member(void *data, sonde_member *member) {
  preview *self = data;
  bool is_element = self->index++ < self->element_count;
  if (member->name) return false;
  self->is_truncated |= ftell(self->out) >= self->end;
  if (self->is_truncated) return false;
  fputs(self->written_count++ > 0 ? ", " : "{", self->out);
  if (!is_element) {
    sonde__format_member_name(self->frame, member, self->out);
    fputs(" = ", self->out);
  }
  write_value_without_members(self->frame, member->value, MEMBER_WIDTH, self->out);
  return false;
}

void sonde__format_value(const sonde_frame *frame, sonde_value value, size_t width, FILE *out) {
  if (width == 0) {
    sonde_context_display(sonde_frame_context(frame), value, out);
    return;
  }
  sonde_value_info info = sonde_value_get_info(frame, value);
  long max_width = width < INT32_MAX ? (long)width : INT32_MAX;
  preview members = {frame, out, ftell(out) + max_width, .element_count = info.element_count};
  sonde_value_visit_members(frame, value, 0, MAX_PREVIEW_MEMBERS, write_member, &members);
  size_t count = info.element_count + info.field_count;
  if (members.written_count == 0) {
    write_value_without_members(frame, value, width, out);
  } else if (members.is_truncated || count > MAX_PREVIEW_MEMBERS) {
    fprintf(out, ", ...} (%zu members)", count);
  } else {
    fputc('}', out);
  }
}
