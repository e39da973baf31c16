// string.dump and the loader for its binary format.
//
// A dump contains the source text of a chunk that defines only the function (see parser/extract.h),
// and the function's offset in it. Loading parses the text, which reproduces the line numbers,
// upvalues and constants. A corrupt or forged dump therefore has no more capabilities than Lua
// source code. The layout is:
//
//   signature | format | function offset | name length | text length | omitted lines | name | text
//
// The loader prepends one line break per omitted line to the text. In a stripped dump, the name
// length is STRIPPED and the chunk name is omitted. Format 1 has no count of omitted lines.
#include "library/library.h"
#include "library/load.h"
#include "parser/extract.h"
#include <endian.h>
#include <string.h>

[[gnu::nonstring]] static const char signature[7] = "\x1BSonde\x54"; // 0x54 denotes Lua 5.4
[[gnu::nonstring]] static const char stock_signature[4] = "\x1BLua";

constexpr uint8_t CURRENT_FORMAT = 2;
constexpr uint32_t MAIN_CHUNK = INT32_MAX; // sentinel offset; no function can start there
constexpr uint32_t STRIPPED = INT32_MAX;

// The fixed-size header of a dump. Its integer fields are little-endian.
typedef struct dump_header {
  char signature[sizeof signature];
  uint8_t format;
  uint32_t offset, name_length, text_length, omitted_line_count;
} dump_header;

static uint32_t get_function_offset(const sl_prototype *prototype) {
  return prototype->first_line == 0 ? MAIN_CHUNK : sonde_root_section(prototype->root).start;
}

sonde_value sl_dump_closure(sonde_frame *frame, const sl_closure *closure, bool should_strip) {
  const sl_prototype *prototype = sl_get_prototype(closure);
  const sl_string *name = prototype->chunk_name;
  should_strip |= prototype->is_stripped || name->length >= STRIPPED;

  sl_buffer dump;
  sl_buffer_init(&dump, frame);
  sl_buffer_add_copies(&dump, '\0', sizeof(dump_header));
  if (!should_strip) sl_buffer_add(&dump, name->bytes, name->length);
  size_t text_start = dump.length;
  sl_extraction extraction;
  SL_TRY(sl_extract_function(&dump, prototype, should_strip, &extraction));
  if (dump.length - text_start > SONDE_MAX_SOURCE_LENGTH) return sl_raise_memory_error(frame);

  dump_header header = {
      .format = CURRENT_FORMAT,
      .offset = htole32(prototype->first_line == 0 ? MAIN_CHUNK : (uint32_t)extraction.offset),
      .name_length = htole32(should_strip ? STRIPPED : (uint32_t)name->length),
      .text_length = htole32((uint32_t)(dump.length - text_start)),
      .omitted_line_count = htole32(extraction.omitted_line_count)};
  memcpy(header.signature, signature, sizeof signature);
  memcpy(dump.bytes, &header, sizeof header);
  return sl_buffer_finish(&dump);
}

sonde_value sl_builtin_string_dump(sonde_frame *frame) {
  sonde_value function = SL_TRY(sl_check_function(frame, 1));
  if (function.type != SL_CLOSURE) return sl_raise_error(frame, "unable to dump given function");
  return sl_dump_closure(frame, sonde_as_pointer(function), sl_is_true(sl_get_argument(frame, 2)));
}

// Returns the function at source offset `offset` among `prototype` and its descendants, or nullptr.
// The recursion depth is bounded by the parser's limit on function nesting.
static const sl_prototype *find_function(const sl_prototype *prototype, uint32_t offset) {
  if (get_function_offset(prototype) == offset) return prototype;
  for (uint32_t i = 0; i < prototype->child_count; i++) {
    const sl_prototype *found = find_function(prototype->children[i], offset);
    if (found) return found;
  }
  return nullptr;
}

static void strip_debug_info(sl_prototype *prototype) {
  prototype->is_stripped = true;
  for (uint32_t i = 0; i < prototype->child_count; i++) strip_debug_info(prototype->children[i]);
}

static sonde_value make_closure_with_new_cells(sonde_frame *frame, const sl_prototype *prototype) {
  sl_state *state = sl_get_state(frame);
  sl_closure *closure = sl_closure_new(state, prototype);
  if (!closure) return sl_raise_memory_error(frame);
  for (uint32_t i = 0; i < prototype->capture_count; i++) {
    closure->cells[i] = sl_cell_new(state, i == 0 ? sl_get_globals(state) : sonde_null());
    if (!closure->cells[i]) return sl_raise_memory_error(frame);
  }
  return sonde_pointer(SL_CLOSURE, closure);
}

static sonde_value make_format_error(sonde_frame *frame, const sl_string *chunk_name,
                                     const char *reason) {
  const char *name = chunk_name->bytes;
  if (*name == '@' || *name == '=') {
    name++;
  } else if (*name == SL_BINARY_MARKER) {
    name = "binary string";
  }
  return sl_make_load_error(sl_format_string(frame, "%s: bad binary format (%s)", name, reason));
}

static const char truncated_reason[] = "truncated chunk";

// The validated contents of a dump. `name` is nullptr if the dump is stripped.
typedef struct dump_contents {
  const char *name, *text;
  size_t name_length, text_length;
  uint32_t offset, omitted_line_count;
} dump_contents;

// Validates the dump in `bytes` and stores its contents in `*out`. Returns nullptr on success, or
// the reason to include in the error message.
static const char *decode_dump(const char *bytes, size_t length, dump_contents *out) {
  if (length >= sizeof stock_signature &&
      memcmp(bytes, stock_signature, sizeof stock_signature) == 0) {
    return "Sonde cannot run PUC-Rio bytecode; use the source instead";
  }
  dump_header header = {};
  size_t header_size = offsetof(dump_header, omitted_line_count);
  if (length < header_size) return truncated_reason;
  memcpy(&header, bytes, header_size);
  if (memcmp(header.signature, signature, sizeof signature) != 0) return "not a binary chunk";
  if (header.format == 0 || header.format > CURRENT_FORMAT) return "format mismatch";
  if (header.format > 1) {
    header_size = sizeof header;
    if (length < header_size) return truncated_reason;
    memcpy(&header, bytes, header_size);
  }

  bool is_stripped = le32toh(header.name_length) == STRIPPED;
  *out = (dump_contents){.name = is_stripped ? nullptr : bytes + header_size,
                         .name_length = is_stripped ? 0 : le32toh(header.name_length),
                         .text_length = le32toh(header.text_length),
                         .offset = le32toh(header.offset),
                         .omitted_line_count = le32toh(header.omitted_line_count)};
  if (out->omitted_line_count > SL_MAX_OMITTED_LINES) return "corrupted chunk";
  if (length - header_size < out->name_length + out->text_length) return truncated_reason;
  out->text = bytes + header_size + out->name_length;
  return nullptr;
}

bool sl_is_binary_truncated(const char *bytes, size_t length) {
  return decode_dump(bytes, length, &(dump_contents){}) == truncated_reason;
}

static sonde_value parse_dump_text(sonde_frame *frame, const dump_contents *dump) {
  sl_string *name =
      sl_as_string(SL_TRY(dump->name ? sl_make_string(frame, dump->name, dump->name_length)
                                     : sl_make_c_string(frame, "=?")));
  if (dump->name && dump->offset == MAIN_CHUNK && dump->omitted_line_count == 0)
    return sl_load_named_text(frame, dump->text, dump->text_length, name, true);
  if (dump->omitted_line_count == 0)
    return sl_load_text(frame, dump->text, dump->text_length, name, true);
  sl_buffer text;
  sl_buffer_init(&text, frame);
  sl_buffer_add_copies(&text, '\n', dump->omitted_line_count);
  sl_buffer_add(&text, dump->text, dump->text_length);
  if (text.has_failed) return sl_raise_memory_error(frame);
  return sl_load_text(frame, text.bytes, text.length, name, true);
}

sonde_value sl_load_binary(sonde_frame *frame, const char *bytes, size_t length,
                           const sl_string *chunk_name) {
  dump_contents dump;
  const char *reason = decode_dump(bytes, length, &dump);
  if (reason) return make_format_error(frame, chunk_name, reason);

  sl_prototype *outermost =
      sl_get_prototype(sonde_as_pointer(SL_TRY(parse_dump_text(frame, &dump))));
  if (!dump.name) strip_debug_info(outermost);
  const sl_prototype *prototype = find_function(
      outermost, dump.offset == MAIN_CHUNK ? MAIN_CHUNK : dump.offset + dump.omitted_line_count);
  if (!prototype) return make_format_error(frame, chunk_name, "corrupted chunk");
  return make_closure_with_new_cells(frame, prototype);
}
