// The pprof format: a gzipped profile.proto message. Each tree node becomes a Location, and each
// function adds its name and file to the string table.
#include "call_tree.h"
#include "report_format.h"
#include <errno.h>
#include <zlib.h>

// Field numbers of the Profile message.
enum {
  SAMPLE_TYPE = 1,
  SAMPLE,
  MAPPING,
  LOCATION,
  FUNCTION,
  STRING,
  DURATION = 10,
  PERIOD_TYPE,
  PERIOD,
  DEFAULT_SAMPLE_TYPE = 14
};

enum { VARINT = 0, DELIMITED = 2 };

// The buffer for a nested message. The largest is a Sample, with up to five bytes per location.
typedef struct message {
  size_t size;
  uint8_t bytes[(SONDE__MAX_STACK_DEPTH + 8) * 5 + 200];
} message;

static void append_varint(message *self, uint64_t number) {
  for (; number >= 0x80; number >>= 7) self->bytes[self->size++] = (uint8_t)(number | 0x80);
  self->bytes[self->size++] = (uint8_t)number;
}

static void append_varint_field(message *self, unsigned field, uint64_t number) {
  append_varint(self, field << 3 | VARINT);
  append_varint(self, number);
}

static void append_field_header(message *self, unsigned field, size_t size) {
  append_varint(self, field << 3 | DELIMITED);
  append_varint(self, size);
}

// Appends `inner` to `self` as `field`, and empties `inner`.
static void append_message(message *self, unsigned field, message *inner) {
  append_field_header(self, field, inner->size);
  memcpy(self->bytes + self->size, inner->bytes, inner->size);
  self->size += inner->size;
  inner->size = 0;
}

typedef struct writer {
  FILE *out;
  size_t sample_type_count;
  size_t columns[2 * SONDE__MAX_COLUMNS]; // the tree's column index for each sample type
  uint64_t string_count;                  // the size of the string table so far
  message outer, inner;
} writer;

static void flush_outer_message(writer *self) {
  fwrite(self->outer.bytes, 1, self->outer.size, self->out);
  self->outer.size = 0;
}

static void write_inner_message(writer *self, unsigned field) {
  append_message(&self->outer, field, &self->inner);
  flush_outer_message(self);
}

// Appends `text` to the string table and returns its index.
static uint64_t write_string(writer *self, const char *text) {
  append_field_header(&self->outer, STRING, strlen(text));
  flush_outer_message(self);
  sonde_write_valid_utf8(text, strlen(text), self->out);
  return self->string_count++;
}

// Writes a ValueType message as `field`, and returns the string index of `name`.
static uint64_t write_value_type(writer *self, unsigned field, const char *name, const char *unit) {
  uint64_t name_index = write_string(self, name);
  append_varint_field(&self->inner, 1, name_index);
  append_varint_field(&self->inner, 2, write_string(self, unit));
  write_inner_message(self, field);
  return name_index;
}

static void write_sample_type(writer *self, size_t column, const char *name, const char *unit) {
  uint64_t name_index = write_value_type(self, SAMPLE_TYPE, name, unit);
  self->columns[self->sample_type_count++] = column;
  if (self->sample_type_count > 1) return;
  append_varint_field(&self->outer, DEFAULT_SAMPLE_TYPE, name_index);
  flush_outer_message(self);
}

// A column with a `pprof_name` is written as two sample types, `pprof_name` and `name`.
// `pprof_name` comes first, because pprof's -inuse_objects would otherwise select the column
// "objects".
static void write_sample_types(writer *self, const sonde__profile_schema *schema) {
  for (size_t i = 0; i < schema->column_count; i++) {
    if (schema->columns[i].pprof_name)
      write_sample_type(self, i, schema->columns[i].pprof_name, schema->columns[i].unit);
  }
  for (size_t i = 0; i < schema->column_count; i++)
    write_sample_type(self, i, schema->columns[i].name, schema->columns[i].unit);
}

static void write_period_and_duration(writer *self, const sonde__call_tree *tree) {
  write_value_type(self, PERIOD_TYPE, tree->schema->columns[0].name, tree->schema->columns[0].unit);
  append_varint_field(&self->outer, PERIOD, tree->period ? tree->period : 1);
  append_varint_field(&self->outer, DURATION, sonde__tree_get_duration(tree));
  flush_outer_message(self);
}

// Sets has_functions, has_filenames and has_line_numbers, so that pprof does not search for a
// binary to symbolize.
static void write_mapping(writer *self) {
  append_varint_field(&self->inner, 1, 1);
  for (unsigned field = 7; field <= 9; field++) append_varint_field(&self->inner, field, true);
  write_inner_message(self, MAPPING);
}

// pprof merges functions by name, so the name includes the source location.
static bool write_function(writer *self, const sonde__function *function) {
  char *name;
  int length = function->line ? asprintf(&name, "%s %s:%u:%u", function->name, function->file,
                                         function->line, function->column)
                              : asprintf(&name, "%s", function->name);
  if (length < 0) return false;
  append_varint_field(&self->inner, 1, function->index + 1);
  append_varint_field(&self->inner, 2, write_string(self, name));
  append_varint_field(&self->inner, 4, write_string(self, function->file));
  append_varint_field(&self->inner, 5, function->line);
  write_inner_message(self, FUNCTION);
  free(name);
  return true;
}

static void write_node(writer *self, const sonde__profile_schema *schema,
                       const sonde__tree_node *node) {
  message nested = {};
  append_varint_field(&nested, 1, node->key.function->index + 1);
  append_varint_field(&nested, 2, node->key.line);
  append_varint_field(&self->inner, 1, node->index + 1);
  append_varint_field(&self->inner, 2, 1);
  append_message(&self->inner, 4, &nested);
  write_inner_message(self, LOCATION);

  uint64_t value_bits = 0;
  for (size_t i = 0; i < schema->column_count; i++) value_bits |= node->values[i];
  if (!value_bits) return;
  for (const sonde__tree_node *ancestor = node; ancestor; ancestor = ancestor->key.parent)
    append_varint(&nested, ancestor->index + 1);
  append_message(&self->inner, 1, &nested);
  for (size_t i = 0; i < self->sample_type_count; i++)
    append_varint(&nested, node->values[self->columns[i]]);
  append_message(&self->inner, 2, &nested);
  write_inner_message(self, SAMPLE);
}

static bool write_profile(const sonde__call_tree *tree, FILE *out) {
  writer self = {.out = out};
  write_string(&self, "");
  write_sample_types(&self, tree->schema);
  write_period_and_duration(&self, tree);
  write_mapping(&self);
  for (const sonde__function *function = tree->functions.by_key; function;
       function = function->hh.next) {
    if (!write_function(&self, function)) return false;
  }
  for (const sonde__tree_node *node = tree->nodes; node; node = node->hh.next) {
    write_node(&self, tree->schema, node);
  }
  return !ferror(out);
}

static bool write_gzip_stream(char *bytes, size_t size, FILE *out) {
  constexpr int GZIP_WINDOW = 16 + MAX_WBITS;
  constexpr int MEMORY_LEVEL = 8;
  z_stream stream = {.next_in = (Bytef *)bytes, .avail_in = (uInt)size};
  if (size > UINT_MAX || deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
                                      MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
    errno = ENOMEM;
    return false;
  }
  int status = Z_OK;
  while (status == Z_OK) {
    Bytef block[4096];
    stream.next_out = block;
    stream.avail_out = sizeof block;
    status = deflate(&stream, Z_FINISH);
    fwrite(block, 1, sizeof block - stream.avail_out, out);
  }
  deflateEnd(&stream);
  return status == Z_STREAM_END;
}

bool sonde__tree_write_pprof(void *results, const sonde__report_context *report) {
  char *bytes = nullptr;
  size_t size;
  FILE *uncompressed = open_memstream(&bytes, &size);
  if (!uncompressed) return false;
  bool ok = write_profile(results, uncompressed);
  ok = fclose(uncompressed) == 0 && ok && write_gzip_stream(bytes, size, report->out);
  free(bytes);
  return ok;
}
