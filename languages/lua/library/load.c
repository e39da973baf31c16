#include "library/load.h"
#include "core/debug_info.h"
#include "library/base.h"
#include "library/file.h"
#include "parser/parser.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_binary(const char *bytes, size_t length) {
  return length > 0 && bytes[0] == SL_BINARY_MARKER;
}

static bool is_mode_allowed(const char *mode, bool is_binary_chunk) {
  return strchr(mode, is_binary_chunk ? 'b' : 't') != nullptr;
}

static sonde_value check_mode(sonde_frame *frame, const char *mode, bool is_binary_chunk) {
  const char *kind = is_binary_chunk ? "binary" : "text";
  if (is_mode_allowed(mode, is_binary_chunk)) return sonde_null();
  return sl_make_load_error(
      sl_format_string(frame, "attempt to load a %s chunk (mode is '%s')", kind, mode));
}

// Like sl_load_text, but records `path`, which may be nullptr, as the source's file path.
static sonde_value load_text_with_path(sonde_frame *frame, const char *text, size_t length,
                                       sl_string *chunk_name, const char *path, bool is_file) {
  SL_TRY(sonde_count_steps(frame, length / SL_SOURCE_BYTES_PER_STEP));
  char name[SL_MAX_SHORT_SOURCE];
  sl_format_short_source(chunk_name, name);
  sonde_source_info info = {.name = name, .path = path, .text = text, .length = length};
  sonde_source *source;
  sonde_error error = {};
  if (sonde_source_new(&info, &source, &error) != SONDE_OK)
    return sl_make_load_error(sl_consume_error_message(frame, &error));
  sonde_value function = sl_parse_source(frame, source, chunk_name, is_file);
  sonde_source_release(source);
  return function;
}

sonde_value sl_load_text(sonde_frame *frame, const char *text, size_t length, sl_string *chunk_name,
                         bool is_file) {
  return load_text_with_path(frame, text, length, chunk_name, nullptr, is_file);
}

// Returns the canonical path of the file that `chunk_name` names, or nullptr. The caller frees the
// path. A name with the prefix "@" is explicitly a file name, so `text` may differ from the file's
// contents. Any other name may match a file by coincidence, so the file's size must equal `length`.
static char *find_chunk_path(const sl_string *chunk_name, const char *text, size_t length) {
  if (chunk_name->length == length && memcmp(chunk_name->bytes, text, length) == 0) return nullptr;
  char prefix = chunk_name->bytes[0];
  const char *name = chunk_name->bytes + (prefix == '@' || prefix == '=');
  struct stat status;
  if (stat(name, &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
  return prefix == '@' || (size_t)status.st_size == length ? realpath(name, nullptr) : nullptr;
}

sonde_value sl_load_named_text(sonde_frame *frame, const char *text, size_t length,
                               sl_string *chunk_name, bool is_file) {
  char *path = find_chunk_path(chunk_name, text, length);
  sonde_value function = load_text_with_path(frame, text, length, chunk_name, path, is_file);
  free(path);
  return function;
}

sonde_value sl_load_chunk(sonde_frame *frame, const char *bytes, size_t length,
                          sl_string *chunk_name, const char *mode) {
  SL_TRY(check_mode(frame, mode, is_binary(bytes, length)));
  if (is_binary(bytes, length)) return sl_load_binary(frame, bytes, length, chunk_name);
  return sl_load_named_text(frame, bytes, length, chunk_name, false);
}

static sonde_value load_source(sonde_frame *frame, sonde_source *source, bool is_from_path,
                               const char *mode) {
  const sonde_source_info *info = sonde_source_describe(source);
  sl_string *name =
      sl_as_string(SL_TRY(sl_format_string(frame, "%c%s", is_from_path ? '@' : '=', info->name)));

  // A binary chunk may also follow a "#!" line.
  const char *start = info->text, *end = info->text + info->length;
  const char *newline = *start == '#' ? memchr(start, '\n', info->length) : nullptr;
  if (newline) start = newline + 1;
  size_t length = (size_t)(end - start);

  SL_TRY(check_mode(frame, mode, is_binary(start, length)));
  if (is_binary(start, length)) return sl_load_binary(frame, start, length, name);
  return sl_parse_source(frame, source, name, true);
}

sonde_value sl_load_script(sonde_frame *frame, sonde_source *source, const char *mode) {
  return load_source(frame, source, sonde_source_describe(source)->path != nullptr, mode);
}

// Returns the contents of the file at `path`, or of standard input if `path` is nullptr, as a
// string. Unlike sonde_source_read, enforces the context's resource limits.
static sonde_value read_script(sonde_frame *frame, const char *path) {
  FILE *stream = path ? nullptr : sonde_input(frame);
  if (path) SL_TRY(sl_open_stream(frame, path, "rbe", &stream));
  if (!stream)
    return sl_make_load_error(sl_format_string(frame, "cannot open %s: %s", path, strerror(errno)));
  sonde_value text = sl_read_bytes(frame, stream, (size_t)SONDE_MAX_SOURCE_LENGTH + 1);
  int error_number = errno;
  bool has_failed = ferror(stream);
  if (path) (void)fclose(stream);
  if (!has_failed || sonde_is_abrupt(text)) return text;
  return sl_make_load_error(
      sl_format_string(frame, "cannot read %s: %s", path ? path : "stdin", strerror(error_number)));
}

sonde_value sl_load_file(sonde_frame *frame, const char *path, const char *mode, bool *is_read) {
  static const char byte_order_mark[] = {'\xEF', '\xBB', '\xBF'};
  if (is_read) *is_read = false;
  const sl_string *text = sl_as_string(SL_TRY(read_script(frame, path)));
  SL_TRY(sonde_count_steps(frame, text->length / SL_SOURCE_BYTES_PER_STEP));
  sonde_source_info info = {
      .name = path ? path : "stdin", .text = text->bytes, .length = text->length};
  if (info.length <= SONDE_MAX_SOURCE_LENGTH &&
      strncmp(info.text, byte_order_mark, sizeof byte_order_mark) == 0) {
    info.text += sizeof byte_order_mark;
    info.length -= sizeof byte_order_mark;
  }
  char *absolute = path ? realpath(path, nullptr) : nullptr; // realpath fails for a pipe
  if (path && !absolute && errno == ENOMEM) return sl_raise_memory_error(frame);
  info.path = absolute;

  sonde_source *source;
  sonde_error error = {};
  sonde_status status = sonde_source_new(&info, &source, &error);
  free(absolute);
  if (is_read) *is_read = status == SONDE_OK;
  if (status != SONDE_OK) return sl_make_load_error(sl_consume_error_message(frame, &error));
  sonde_value function = load_source(frame, source, path != nullptr, mode);
  sonde_source_release(source);
  return function;
}

sonde_value sl_check_rejected_load(sonde_frame *frame, sonde_value loaded) {
  sl_coroutine *running = sl_get_state(frame)->running;
  sl_protected_call protected_call = {.outer = running->protected_call, .frame = frame};
  running->protected_call = &protected_call;
  loaded = sl_check_rejected_allocations(frame, loaded);
  running->protected_call = protected_call.outer;
  return loaded;
}

// Converts `loaded` to the results of `load` or `loadfile`. Stores argument number `environment`,
// if present, in the first upvalue of the loaded closure.
static sonde_value finish_load(sonde_frame *frame, sonde_value loaded, uint32_t environment) {
  loaded = sl_check_rejected_load(frame, loaded);
  if (sonde_completion_of(loaded) == SONDE_ERROR) {
    return SL_RETURN_VALUES(frame, sonde_null(), sonde_payload(loaded));
  }
  sl_closure *closure = sonde_as_pointer(SL_TRY(loaded));
  if (environment <= frame->argument_count && sl_get_prototype(closure)->capture_count > 0) {
    sl_set_cell(closure->cells[0], sl_get_argument(frame, environment));
  }
  return loaded;
}

// The parser needs the complete text, so each syntax check parses from the first byte. Once the
// checks have parsed EAGER_CHECK_LENGTH bytes in total, `length` must grow by a factor of
// CHECK_GROWTH_FACTOR between checks, which keeps the total time linear.
sonde_value sl_is_input_sufficient(sonde_frame *frame, sl_read_progress *progress,
                                   const char *bytes, size_t length) {
  constexpr size_t EAGER_CHECK_LENGTH = 2048;
  constexpr size_t CHECK_GROWTH_FACTOR = 4;
  if (!is_mode_allowed(progress->mode, is_binary(bytes, length))) return sonde_boolean(true);
  if (is_binary(bytes, length)) return sonde_boolean(!sl_is_binary_truncated(bytes, length));
  if (progress->total_checked_length + length > EAGER_CHECK_LENGTH &&
      length / CHECK_GROWTH_FACTOR < progress->checked_length) {
    return sonde_boolean(false);
  }
  progress->checked_length = length;
  progress->total_checked_length += length;
  SL_TRY(sonde_count_steps(frame, length / SL_SOURCE_BYTES_PER_STEP));

  sonde_source_info info = {.name = "(reader)", .text = bytes, .length = length};
  sonde_source *source;
  if (sonde_source_new(&info, &source, nullptr) != SONDE_OK) return sonde_boolean(false);
  sonde_value has_error = sl_has_permanent_syntax_error(frame, source);
  sonde_source_release(source);
  return has_error;
}

// Calls `reader` until it signals the end of the chunk or sl_is_input_sufficient returns true.
// Returns the concatenation of the fragments.
static sonde_value read_fragments(sonde_frame *frame, sonde_value reader, const char *mode) {
  sl_read_progress progress = {.mode = mode};
  sl_buffer text;
  sl_buffer_init_rooted(&text, frame);
  while (!text.has_failed) {
    sonde_value fragment =
        sl_get_first_result(sl_get_state(frame), SL_TRY(SL_CALL_FUNCTION(frame, reader)));
    if (sl_is_nil(fragment) || (sl_is_string(fragment) && sl_as_string(fragment)->length == 0))
      break;
    if (!sl_is_string(fragment) && !sl_is_number(fragment)) {
      return sl_raise_error(frame, "reader function must return a string");
    }
    size_t previous_length = text.length;
    sl_buffer_add_value(&text, fragment);
    SL_TRY(sonde_charge(frame, 1 + (text.length - previous_length) / SL_BYTES_PER_STEP));
    if (sl_is_true(SL_TRY(sl_is_input_sufficient(frame, &progress, text.bytes, text.length))))
      break;
  }
  return sl_buffer_finish(&text);
}

// Runs read_fragments as a protected call, so that an error raised by `reader` is returned as an
// error completion.
static sonde_value read_fragments_protected(sonde_frame *frame, sonde_value reader,
                                            const char *mode) {
  sl_coroutine *running = sl_get_state(frame)->running;
  sl_protected_call protected_call = {running->protected_call, frame,
                                      .handler = sl_get_message_handler(running)};
  running->protected_call = &protected_call;
  sonde_value text = read_fragments(frame, reader, mode);
  running->protected_call = protected_call.outer;
  return text;
}

// Loads `chunk`, which is a string or a reader function. `name` is the chunk name as a string, or
// nil for the default name.
static sonde_value load_chunk(sonde_frame *frame, sonde_value chunk, sonde_value name,
                              const char *mode) {
  bool is_reader = sl_is_function(chunk);
  const sl_string *text =
      sl_as_string(is_reader ? SL_TRY(read_fragments_protected(frame, chunk, mode)) : chunk);
  if (sl_is_nil(name)) name = is_reader ? SL_TRY(sl_make_c_string(frame, "=(load)")) : chunk;
  return sl_load_chunk(frame, text->bytes, text->length, sl_as_string(name), mode);
}

sonde_value sl_builtin_load(sonde_frame *frame) {
  const char *mode = SL_GET_C_STRING_OR(frame, 3, "bt");
  sonde_value chunk = sl_get_argument(frame, 1), name = sl_get_argument(frame, 2);
  if (!sl_is_nil(name)) name = SL_TRY(sl_check_string(frame, 2));
  bool is_text = sl_is_string(chunk) || sl_is_number(chunk);
  chunk = SL_TRY(is_text ? sl_check_string(frame, 1) : sl_check_function(frame, 1));
  return finish_load(frame, load_chunk(frame, chunk, name, mode), 4);
}

sonde_value sl_builtin_loadfile(sonde_frame *frame) {
  const char *path = SL_GET_C_STRING_OR(frame, 1, nullptr),
             *mode = SL_GET_C_STRING_OR(frame, 2, "bt");
  return finish_load(frame, sl_load_file(frame, path, mode, nullptr), 3);
}

sonde_value sl_builtin_dofile(sonde_frame *frame) {
  sonde_value loaded = sl_load_file(frame, SL_GET_C_STRING_OR(frame, 1, nullptr), "bt", nullptr);
  if (sonde_completion_of(loaded) == SONDE_ERROR)
    return sl_raise_value(frame, sonde_payload(loaded));
  return sl_call_with_argument_list(frame, SL_TRY(loaded), sl_make_empty_results());
}
