// The io library and the file methods.
#include "core/allocation_events.h"
#include "library/file.h"
#include <errno.h>
#include <string.h>

// Indices into the shared table, `state->io_state`, which guest code cannot access. The INPUT and
// OUTPUT entries are the registry keys of the default files, which hosts read and replace.
typedef enum shared_entry { METATABLE = 1, INPUT, OUTPUT, ENTRY_COUNT = OUTPUT } shared_entry;

static sonde_value create_shared_table(sonde_frame *frame);

// Returns an entry of the shared table, or the memory error. Creates the table on first use,
// because a host can push an io function into a state in which the library is not open.
SONDE_INLINE sonde_value get_shared_entry(sonde_frame *frame, shared_entry entry) {
  const sl_table *shared = sl_get_state(frame)->io_state;
  if (SONDE_UNLIKELY(!shared)) shared = sl_as_table(SL_TRY(create_shared_table(frame)));
  return sl_table_get_integer(shared, entry);
}

static bool has_file_layout(sonde_value value) {
  return value.type == SL_USERDATA &&
         ((const sl_userdata *)sonde_as_pointer(value))->size >= offsetof(sl_file, kind);
}

static bool is_file(const sonde_frame *frame, sonde_value value) {
  const sl_table *shared = sl_get_state(frame)->io_state;
  return shared && has_file_layout(value) &&
         ((const sl_userdata *)sonde_as_pointer(value))->metatable ==
             sl_as_table(sl_table_get_integer(shared, METATABLE));
}

static bool is_closed(sonde_value handle) {
  return !sl_as_file(handle)->close;
}

static sonde_value check_file_argument(sonde_frame *frame) {
  sonde_value value = sl_get_argument(frame, 1);
  return is_file(frame, value) ? value : sl_raise_argument_type_error(frame, 1, "FILE*");
}

static sonde_value check_file_is_open(sonde_frame *frame, sonde_value handle) {
  return is_closed(handle) ? sl_raise_error(frame, "attempt to use a closed file") : handle;
}

static sonde_value check_open_file_argument(sonde_frame *frame) {
  return check_file_is_open(frame, SL_TRY(check_file_argument(frame)));
}

// Returns the default input or output file, which may be closed, or an error.
static sonde_value get_default_handle(sonde_frame *frame, shared_entry entry) {
  const sl_string *key = sl_as_string(SL_TRY(get_shared_entry(frame, entry)));
  sonde_value handle = sl_table_get_by_short_string(sl_get_state(frame)->registry, key);
  if (has_file_layout(handle)) return handle;
  return sl_raise_error(frame, "the registry's field '%s' is not a file", key->bytes);
}

static sonde_value set_default_handle(sonde_frame *frame, shared_entry entry, sonde_value handle) {
  return sl_set_raw_value(frame, sl_get_state(frame)->registry,
                          SL_TRY(get_shared_entry(frame, entry)), handle);
}

static sonde_value get_default_file(sonde_frame *frame, shared_entry entry) {
  sonde_value handle = SL_TRY(get_default_handle(frame, entry));
  if (!is_closed(handle)) return handle;
  return sl_raise_error(frame, "default %s file is closed", entry == INPUT ? "input" : "output");
}

// Returns a new file handle in the closed state. Callers allocate the handle before opening the
// stream, so that an allocation failure cannot leak the stream.
static sonde_value make_handle(sonde_frame *frame) {
  sonde_value metatable = SL_TRY(get_shared_entry(frame, METATABLE));
  sl_state *state = sl_get_state(frame);
  sl_begin_allocation(frame, sl_userdata_get_size(sizeof(sl_file), 0));
  sl_userdata *userdata = sl_userdata_new(state, sizeof(sl_file), 0);
  sonde_value handle = sonde_pointer(SL_USERDATA, userdata);
  if (!userdata || !sl_set_metatable(state, handle, sl_as_table(metatable))) {
    return sl_raise_memory_error(frame);
  }
  return sl_end_allocation(frame, handle);
}

typedef FILE *opener_fn(const char *target, const char *mode);

static sonde_value call_opener(sonde_frame *frame, opener_fn *opener, const char *target,
                               const char *mode, FILE **out) {
  if (opener == fopen) return sl_open_stream(frame, target, mode, out);
  *out = opener(target, mode);
  return sonde_null();
}

// Opens `target` with `opener`. Returns a file handle, nil with errno set if `opener` fails, or an
// abrupt completion.
static sonde_value open_handle(sonde_frame *frame, opener_fn *opener, const char *target,
                               const char *mode) {
  sl_state *state = sl_get_state(frame);
  sonde_value handle = SL_TRY(make_handle(frame));
  FILE *stream;
  SL_TRY(call_opener(frame, opener, target, mode, &stream));
  if (!stream && errno == EMFILE && !state->collector.is_stopped) {
    // Unreachable file handles may still own file descriptors, so collect garbage and retry.
    sonde_frame_add_root(frame, handle);
    SL_TRY(sl_force_collection(frame));
    SL_TRY(call_opener(frame, opener, target, mode, &stream));
  }
  if (!stream) return sonde_null();
  sl_heap_add_external_size(&state->heap, BUFSIZ);
  *sl_as_file(handle) = sl_make_file(stream, opener == popen ? SL_FILE_PIPE : SL_FILE_REGULAR);
  return handle;
}

static sonde_value open_file_or_return_error(sonde_frame *frame, opener_fn *opener,
                                             const char *target, const char *mode) {
  sonde_value handle = SL_TRY(open_handle(frame, opener, target, mode));
  return sl_is_nil(handle) ? sl_make_errno_results(frame, target) : handle;
}

static sonde_value open_file_or_raise_error(sonde_frame *frame, const char *path,
                                            const char *mode) {
  sonde_value handle = SL_TRY(open_handle(frame, fopen, path, mode));
  if (!sl_is_nil(handle)) return handle;
  return sl_raise_error(frame, "cannot open file '%s' (%s)", path, strerror(errno));
}

// File methods

static sonde_value builtin_file_read(sonde_frame *frame) {
  return sl_file_read(frame, SL_TRY(check_open_file_argument(frame)), 2);
}

static sonde_value builtin_file_write(sonde_frame *frame) {
  return sl_file_write(frame, SL_TRY(check_open_file_argument(frame)), 2);
}

static sonde_value builtin_file_lines(sonde_frame *frame) {
  return sl_make_lines_iterator(frame, SL_TRY(check_open_file_argument(frame)), false);
}

static sonde_value builtin_file_flush(sonde_frame *frame) {
  return sl_file_flush(frame, SL_TRY(check_open_file_argument(frame)));
}

static sonde_value builtin_file_close(sonde_frame *frame) {
  return sl_file_close(frame, SL_TRY(check_open_file_argument(frame)));
}

static sonde_value builtin_file_seek(sonde_frame *frame) {
  static const char *const names[] = {"set", "cur", "end", nullptr};
  static const int origins[] = {SEEK_SET, SEEK_CUR, SEEK_END};
  FILE *stream = sl_as_file(SL_TRY(check_open_file_argument(frame)))->stream;
  int origin = origins[sonde_as_integer(SL_TRY(sl_check_option(frame, 2, "cur", names)))];
  if (fseeko(stream, SL_GET_INTEGER_OR(frame, 3, 0), origin) != 0) {
    return sl_make_errno_results(frame, nullptr);
  }
  return sonde_integer(ftello(stream));
}

static sonde_value builtin_file_setvbuf(sonde_frame *frame) {
  static const char *const names[] = {"no", "full", "line", nullptr};
  static const int modes[] = {_IONBF, _IOFBF, _IOLBF};
  FILE *stream = sl_as_file(SL_TRY(check_open_file_argument(frame)))->stream;
  int mode = modes[sonde_as_integer(SL_TRY(sl_check_option(frame, 2, nullptr, names)))];
  size_t size = (size_t)SL_GET_INTEGER_OR(frame, 3, BUFSIZ);
  if (setvbuf(stream, nullptr, mode, size) != 0) return sl_make_errno_results(frame, nullptr);
  return sonde_boolean(true);
}

static sonde_value finalize_file(sonde_frame *frame) {
  sonde_value handle = SL_TRY(check_file_argument(frame));
  if (!is_closed(handle)) SL_TRY(sl_file_close(frame, handle));
  return sl_make_empty_results();
}

static sonde_value builtin_file_tostring(sonde_frame *frame) {
  sonde_value handle = SL_TRY(check_file_argument(frame));
  if (is_closed(handle)) return sl_make_c_string(frame, "file (closed)");
  return sl_format_string(frame, "file (%p)", (void *)sl_as_file(handle)->stream);
}

// Library functions

static bool is_valid_mode(const char *mode) {
  if (*mode == '\0' || !strchr("rwa", *mode)) return false;
  mode += mode[1] == '+' ? 2 : 1;
  return mode[strspn(mode, "b")] == '\0';
}

static sonde_value builtin_io_open(sonde_frame *frame) {
  const char *path = SL_CHECK_C_STRING(frame, 1), *mode = SL_GET_C_STRING_OR(frame, 2, "r");
  if (!is_valid_mode(mode)) return sl_raise_argument_error(frame, 2, "invalid mode");
  return open_file_or_return_error(frame, fopen, path, mode);
}

static sonde_value builtin_io_popen(sonde_frame *frame) {
  const char *command = SL_CHECK_C_STRING(frame, 1), *mode = SL_GET_C_STRING_OR(frame, 2, "r");
  if (strcmp(mode, "r") != 0 && strcmp(mode, "w") != 0) {
    return sl_raise_argument_error(frame, 2, "invalid mode");
  }
  (void)fflush(nullptr); // flush all streams, so that the command can read earlier output
  return open_file_or_return_error(frame, popen, command, mode);
}

static FILE *open_temporary_file(const char *, const char *) {
  return tmpfile();
}

static sonde_value builtin_io_tmpfile(sonde_frame *frame) {
  return open_file_or_return_error(frame, open_temporary_file, nullptr, nullptr);
}

static sonde_value builtin_io_close(sonde_frame *frame) {
  if (frame->argument_count > 0) return builtin_file_close(frame);
  return sl_file_close(
      frame, SL_TRY(check_file_is_open(frame, SL_TRY(get_default_handle(frame, OUTPUT)))));
}

static sonde_value select_default_file(sonde_frame *frame, shared_entry entry, const char *mode) {
  sonde_value argument = sl_get_argument(frame, 1);
  if (sl_is_nil(argument)) return get_default_handle(frame, entry);
  bool is_path = sl_is_string(argument) || sl_is_number(argument);
  sonde_value handle =
      SL_TRY(is_path ? open_file_or_raise_error(frame, SL_CHECK_C_STRING(frame, 1), mode)
                     : check_open_file_argument(frame));
  SL_TRY(set_default_handle(frame, entry, handle));
  return handle;
}

static sonde_value builtin_io_input(sonde_frame *frame) {
  return select_default_file(frame, INPUT, "r");
}

static sonde_value builtin_io_output(sonde_frame *frame) {
  return select_default_file(frame, OUTPUT, "w");
}

static sonde_value builtin_io_read(sonde_frame *frame) {
  return sl_file_read(frame, SL_TRY(get_default_file(frame, INPUT)), 1);
}

static sonde_value builtin_io_write(sonde_frame *frame) {
  return sl_file_write(frame, SL_TRY(get_default_file(frame, OUTPUT)), 1);
}

static sonde_value builtin_io_flush(sonde_frame *frame) {
  return sl_file_flush(frame, SL_TRY(get_default_file(frame, OUTPUT)));
}

static sonde_value builtin_io_lines(sonde_frame *frame) {
  if (sl_is_nil(sl_get_argument(frame, 1))) {
    return sl_make_lines_iterator(
        frame, SL_TRY(check_file_is_open(frame, SL_TRY(get_default_handle(frame, INPUT)))), false);
  }
  sonde_value handle = SL_TRY(open_file_or_raise_error(frame, SL_CHECK_C_STRING(frame, 1), "r"));
  sonde_value iterator = SL_TRY(sl_make_lines_iterator(frame, handle, true));
  return SL_RETURN_VALUES(frame, iterator, sonde_null(), sonde_null(),
                          handle); // a generic `for` closes its fourth value
}

static sonde_value builtin_io_type(sonde_frame *frame) {
  sonde_value value = SL_TRY(sl_check_argument_present(frame, 1));
  if (!is_file(frame, value)) return sonde_null();
  return sl_make_c_string(frame, is_closed(value) ? "closed file" : "file");
}

// Adds the file methods to the registry's metatable, which the host may already have created.
static sonde_value make_metatable(sonde_frame *frame) {
  static const sl_function_entry methods[] = {
      SL_BUILTIN("file:close", builtin_file_close, nullptr),
      SL_BUILTIN("file:flush", builtin_file_flush, nullptr),
      SL_BUILTIN("file:lines", builtin_file_lines, nullptr),
      SL_BUILTIN("file:read", builtin_file_read, nullptr),
      SL_BUILTIN("file:seek", builtin_file_seek, nullptr),
      SL_BUILTIN("file:setvbuf", builtin_file_setvbuf, nullptr),
      SL_BUILTIN("file:write", builtin_file_write, nullptr),
      {},
  };
  static const sl_function_entry metamethods[] = {
      SL_BUILTIN("file:__close", finalize_file, nullptr),
      SL_BUILTIN("file:__gc", finalize_file, nullptr),
      SL_BUILTIN("file:__tostring", builtin_file_tostring, nullptr),
      {},
  };
  sl_table *metatable = sl_as_table(SL_TRY(sl_ensure_registry_table(frame, "FILE*")));
  sl_table *index = sl_as_table(SL_TRY(sl_make_table(frame, 0, 7)));
  SL_TRY(sl_set_named_field(frame, metatable, "__index",
                            sl_add_functions(frame, index, methods, sonde_null())));
  SL_TRY(sl_set_named_field(frame, metatable, "__name", sl_make_c_string(frame, "FILE*")));
  return sl_add_functions(frame, metatable, metamethods, sonde_null());
}

static sonde_value create_shared_table(sonde_frame *frame) {
  sl_table *shared = sl_as_table(SL_TRY(sl_make_table(frame, ENTRY_COUNT, 0)));
  sl_set_field(&shared->array[METATABLE - 1], SL_TRY(make_metatable(frame)));
  sl_set_field(&shared->array[INPUT - 1], SL_TRY(sl_make_c_string(frame, "_IO_input")));
  sl_set_field(&shared->array[OUTPUT - 1], SL_TRY(sl_make_c_string(frame, "_IO_output")));
  sl_get_state(frame)->io_state = shared;
  return sl_table_to_value(shared);
}

sonde_value sl_open_io(sonde_frame *frame) {
  static const sl_function_entry functions[] = {
      SL_BUILTIN("io.close", builtin_io_close, nullptr),
      SL_BUILTIN("io.flush", builtin_io_flush, nullptr),
      SL_BUILTIN("io.input", builtin_io_input, nullptr),
      SL_BUILTIN("io.lines", builtin_io_lines, nullptr),
      SL_BUILTIN("io.open", builtin_io_open, nullptr),
      SL_BUILTIN("io.output", builtin_io_output, nullptr),
      SL_BUILTIN("io.popen", builtin_io_popen, nullptr),
      SL_BUILTIN("io.read", builtin_io_read, nullptr),
      SL_BUILTIN("io.tmpfile", builtin_io_tmpfile, nullptr),
      SL_BUILTIN("io.type", builtin_io_type, nullptr),
      SL_BUILTIN("io.write", builtin_io_write, nullptr),
      {},
  };
  const struct {
    const char *name;
    sl_file file;
  } standard_files[] = {
      {"stdin", sl_make_file(sonde_input(frame), SL_FILE_STDIN)},
      {"stdout", sl_make_file(sonde_output(frame, SONDE_STDOUT), SL_FILE_STDOUT)},
      {"stderr", sl_make_file(sonde_output(frame, SONDE_STDERR), SL_FILE_STDERR)},
  };
  sl_table *io = sl_as_table(SL_TRY(sl_make_table(frame, 0, 14)));
  for (size_t i = 0; i < sizeof standard_files / sizeof *standard_files; i++) {
    sonde_value handle = SL_TRY(make_handle(frame));
    *sl_as_file(handle) = standard_files[i].file;
    SL_TRY(sl_set_named_field(frame, io, standard_files[i].name, handle));
  }
  sonde_value input = SL_TRY(sl_get_named_field(frame, io, "stdin"));
  sonde_value output = SL_TRY(sl_get_named_field(frame, io, "stdout"));
  SL_TRY(set_default_handle(frame, INPUT, input));
  SL_TRY(set_default_handle(frame, OUTPUT, output));
  return sl_add_functions(frame, io, functions, sonde_null());
}
