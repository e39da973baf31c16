// A validating parser for the subset of BGV 7.0 that Sonde writes.
#include "tests/compiler/support.h"
#include <stdlib.h>

enum { NEW, STRING, ENUM, CLASS, NONE = 5, NODE_CLASS };

typedef struct pool_entry {
  int kind;
  const char *text;
  uint32_t edge_count;
} pool_entry;

typedef struct reader {
  const uint8_t *cursor, *end;
  pool_entry pool[1 << 16];
  FILE *outline;
} reader;

static uint32_t read_integer(reader *self, int size) {
  cr_assert(self->end - self->cursor >= size, "unexpected end of file");
  uint32_t number = 0;
  while (size-- > 0) number = number << 8 | *self->cursor++;
  return number;
}

static const char *read_string(reader *self) {
  uint32_t length = read_integer(self, 4);
  cr_assert(length <= self->end - self->cursor && !memchr(self->cursor, 0, length));
  self->cursor += length;
  return format_string("%.*s", (int)length, (const char *)self->cursor - length);
}

static pool_entry read_pool_reference(reader *self, int kind);

static pool_entry read_class(reader *self) {
  pool_entry entry = {CLASS, read_string(self), 0};
  uint32_t is_enum = read_integer(self, 1);
  cr_assert(is_enum <= 1);
  for (uint32_t i = is_enum ? read_integer(self, 4) : 0; i > 0; i--)
    read_pool_reference(self, STRING);
  return entry;
}

static pool_entry read_node_class(reader *self) {
  pool_entry entry = {NODE_CLASS, read_pool_reference(self, CLASS).text, 0};
  const char *name_template = read_string(self);
  assert_string_equal(name_template, "{p#label}");
  for (int are_inputs = 1; are_inputs >= 0; are_inputs--) {
    uint32_t count = read_integer(self, 2);
    cr_assert(count < 32768);
    entry.edge_count += count;
    while (count-- > 0) {
      cr_assert(read_integer(self, 1) == 0);
      read_pool_reference(self, STRING);
      if (are_inputs) read_pool_reference(self, ENUM);
    }
  }
  return entry;
}

static pool_entry read_pool_reference(reader *self, int kind) {
  int actual_kind = (int)read_integer(self, 1);
  uint32_t id = read_integer(self, 2);
  if (actual_kind != NEW) {
    cr_assert(actual_kind == kind && self->pool[id].kind == kind,
              "pool entry %u has an unexpected kind", id);
    return self->pool[id];
  }
  cr_assert((int)read_integer(self, 1) == kind);
  pool_entry entry = {.kind = kind};
  if (kind == STRING) entry.text = read_string(self);
  if (kind == CLASS) entry = read_class(self);
  if (kind == NODE_CLASS) entry = read_node_class(self);
  if (kind == ENUM) {
    read_pool_reference(self, CLASS);
    read_integer(self, 4);
  }
  return self->pool[id] = entry;
}

static const char *read_property_value(reader *self) {
  cr_assert(read_integer(self, 1) == 0, "expected a value from the pool");
  return read_pool_reference(self, STRING).text;
}

static void read_properties(reader *self) {
  for (uint32_t count = read_integer(self, 2); count > 0; count--) {
    read_pool_reference(self, STRING);
    read_property_value(self);
  }
}

static void read_indices(reader *self, uint32_t count, uint32_t limit) {
  while (count-- > 0) cr_assert(read_integer(self, 4) < limit, "node or block index out of range");
}

static void read_graph(reader *self) {
  read_integer(self, 4);
  const char *format = read_string(self);
  assert_string_equal(format, "%s");
  cr_assert(read_integer(self, 4) == 1);
  fprintf(self->outline, " [%s]", read_property_value(self));
  read_properties(self);
  uint32_t node_count = read_integer(self, 4);
  cr_assert(node_count > 0);
  for (uint32_t i = 0; i < node_count; i++) {
    cr_assert(read_integer(self, 4) == i);
    pool_entry class = read_pool_reference(self, NODE_CLASS);
    cr_assert(read_integer(self, 1) <= 1);
    read_properties(self);
    read_indices(self, class.edge_count, node_count);
  }
  uint32_t block_count = read_integer(self, 4);
  for (uint32_t i = 0; i < block_count; i++) {
    cr_assert(read_integer(self, 4) == i);
    read_indices(self, read_integer(self, 4), node_count);
    read_indices(self, read_integer(self, 4), block_count);
  }
}

static void read_group(reader *self) {
  fprintf(self->outline, " (%s", read_pool_reference(self, STRING).text);
  read_pool_reference(self, STRING);
  cr_assert(read_integer(self, 1) == NONE);
  read_integer(self, 4);
  read_properties(self);
  for (uint32_t item = read_integer(self, 1); item != 2; item = read_integer(self, 1)) {
    cr_assert(item <= 1);
    (item == 0 ? read_group : read_graph)(self);
  }
  fputc(')', self->outline);
}

const char *read_bgv(const void *bytes, size_t size) {
  static reader self;
  memset(&self, 0, sizeof self);
  cr_assert(size > 6 && memcmp(bytes, "BIGV\7\0", 6) == 0);
  self.cursor = (const uint8_t *)bytes + 6;
  self.end = (const uint8_t *)bytes + size;
  self.outline = tmpfile();
  cr_assert(self.outline && read_integer(&self, 1) == 0);
  read_group(&self);
  cr_assert(self.cursor == self.end, "trailing bytes after the top-level group");
  const char *outline = read_stream(self.outline);
  (void)fclose(self.outline);
  return outline + 1;
}

const char *read_bgv_file(const char *path) {
  constexpr size_t MAX_FILE_SIZE = (size_t)16 * 1024 * 1024;
  static char bytes[MAX_FILE_SIZE];
  FILE *file = fopen(path, "rb");
  cr_assert(file);
  size_t size = fread(bytes, 1, MAX_FILE_SIZE, file);
  (void)fclose(file);
  return read_bgv(bytes, size);
}
