// Native calls. The runtime performs the calls, and uses `tiny_marshaller` to convert between tiny
// values and C values. A language without native calls can omit this file.
#include "tiny.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Marshaller. A pointer is represented as an integer, and a record as a `tiny_string` whose bytes
// are an array of field values.

static bool read_string(sonde_value value, const char **out) {
  if (value.type == TINY_STRING) *out = ((const tiny_string *)sonde_as_pointer(value))->bytes;
  return value.type == TINY_STRING;
}

static bool read_pointer(sonde_value value, void **out) {
  if (value.type == SONDE_INTEGER) *out = sonde_as_pointer(value);
  return value.type == SONDE_INTEGER;
}

static bool read_record(sonde_value value, sonde_value *fields, size_t count) {
  const tiny_string *record = sonde_as_pointer(value);
  if (value.type != TINY_RECORD || record->length != count * sizeof *fields) return false;
  memcpy(fields, record->bytes, record->length);
  return true;
}

static bool is_function(sonde_value value) {
  return value.type == TINY_FUNCTION;
}

static sonde_value make_string(sonde_frame *frame, const char *string) {
  return tiny_copy_bytes(frame, TINY_STRING, string, strlen(string));
}

static sonde_value make_pointer(sonde_frame *, void *pointer) {
  return sonde_pointer(SONDE_INTEGER, pointer);
}

static sonde_value make_record(sonde_frame *frame, const sonde_value *fields, size_t count) {
  return tiny_copy_bytes(frame, TINY_RECORD, fields, count * sizeof *fields);
}

static const tiny_native *get_current_native(const sonde_frame *frame) {
  return sonde_as_pointer(sonde_load(&frame->slots[-1]));
}

static sonde_value raise_argument_error(sonde_frame *frame, uint32_t argument_number,
                                        const char *reason) {
  char message[400];
  (void)snprintf(message, sizeof message, "argument %u of %s: %s", argument_number,
                 get_current_native(frame)->name, reason);
  return tiny_raise_error(frame, argument_number ? message : reason);
}

static sonde_value call_host_function(sonde_frame *frame) {
  return sonde_c_call(frame, get_current_native(frame)->signature,
                      get_current_native(frame)->address, 1);
}

static sonde_value define_host_function(sonde_frame *base, const char *name,
                                        sonde_c_type *signature, sonde_c_function *function) {
  tiny_state *state = sonde_state(base);
  size_t size = strlen(name) + 1;
  tiny_native *native = malloc(sizeof *native + size);
  if (!native) {
    sonde_c_type_delete(signature);
    return sonde_complete(SONDE_ERROR, sonde_pointer(TINY_STRING, &tiny_out_of_memory_message));
  }
  pthread_mutex_lock(&state->mutex);
  *native = (tiny_native){memcpy(native + 1, name, size), call_host_function, signature, function,
                          state->natives};
  state->natives = native;
  pthread_mutex_unlock(&state->mutex);
  return sonde_null();
}

static sonde_value find_guest_function(sonde_frame *base, const char *name) {
  const sonde_root *root = tiny_find_function(sonde_state(base), nullptr, name, strlen(name));
  return root ? sonde_pointer(TINY_FUNCTION, root) : sonde_null();
}

const sonde_marshaller tiny_marshaller = {
    .read_string = read_string,
    .read_pointer = read_pointer,
    .read_record = read_record,
    .is_function = is_function,
    .type_name = tiny_get_type_name,
    .make_string = make_string,
    .make_pointer = make_pointer,
    .make_record = make_record,
    .call = tiny_call_function,
    .raise_error = raise_argument_error,
    .define = define_host_function,
    .find = find_guest_function,
};

// Builtin functions

static sonde_value get_argument(const sonde_frame *frame, uint32_t argument_number) {
  return argument_number <= frame->argument_count ? sonde_load(&frame->slots[argument_number - 1])
                                                  : sonde_null();
}

static sonde_value raise_type_error(sonde_frame *frame, uint32_t argument_number,
                                    const char *expected) {
  char reason[100];
  (void)snprintf(reason, sizeof reason, "%s expected, got %s", expected,
                 tiny_get_type_name(get_argument(frame, argument_number)));
  return raise_argument_error(frame, argument_number, reason);
}

// Raises the message of `error` for argument `argument_number`, and clears `error`.
static sonde_value raise_and_clear_error(sonde_frame *frame, uint32_t argument_number,
                                         sonde_error *error) {
  sonde_value completion = raise_argument_error(frame, argument_number, sonde_error_message(error));
  sonde_error_clear(error);
  return completion;
}

// Selects the builtin: c_call(name, signature, ...), c_read(type, address) or c_write(type,
// address, value).
typedef enum c_access { CALL, READ, WRITE } c_access;

static sonde_value perform_c_access(sonde_frame *frame, c_access access) {
  const char *name = nullptr, *type_string;
  void *address = nullptr;
  uint32_t type_argument_number = access == CALL ? 2 : 1;
  if (access == CALL && !read_string(get_argument(frame, 1), &name))
    return raise_type_error(frame, 1, "function name");
  if (!read_string(get_argument(frame, type_argument_number), &type_string))
    return raise_type_error(frame, type_argument_number, "C type string");
  if (access != CALL && !read_pointer(get_argument(frame, 2), &address))
    return raise_type_error(frame, 2, "non-null address");
  if (access != CALL && !address)
    return raise_argument_error(frame, 2, "non-null address expected, got 0");

  sonde_error error = {};
  sonde_library *program;
  sonde_c_type *type;
  if (sonde_library_open(frame, nullptr, false, &program, &error) != SONDE_OK) {
    return raise_and_clear_error(frame, 0, &error);
  }
  if (name && sonde_library_find(program, name, &address, &error) != SONDE_OK) {
    return raise_and_clear_error(frame, 1, &error);
  }
  if ((name ? sonde_c_signature_parse : sonde_c_type_parse)(type_string, &type, &error) !=
      SONDE_OK) {
    return raise_and_clear_error(frame, type_argument_number, &error);
  }
  sonde_value result;
  switch (access) {
  case CALL: result = sonde_c_call(frame, type, (sonde_c_function *)address, 3); break;
  case READ: result = sonde_c_read(frame, type, address); break;
  default: result = sonde_c_write(frame, type, address, 3);
  }
  sonde_c_type_delete(type);
  return result;
}

static sonde_value builtin_c_call(sonde_frame *frame) {
  return perform_c_access(frame, CALL);
}

static sonde_value builtin_c_read(sonde_frame *frame) {
  return perform_c_access(frame, READ);
}

static sonde_value builtin_c_write(sonde_frame *frame) {
  return perform_c_access(frame, WRITE);
}

// Implements c_field(record, index). The index is zero-based.
static sonde_value builtin_c_field(sonde_frame *frame) {
  sonde_value record = get_argument(frame, 1), index = get_argument(frame, 2), field;
  if (record.type != TINY_RECORD) return raise_type_error(frame, 1, "record");
  if (index.type != SONDE_INTEGER) return raise_type_error(frame, 2, "integer");
  const tiny_string *fields = sonde_as_pointer(record);
  size_t field_count = fields->length / sizeof field;
  if (index.bits >= field_count) {
    char reason[100];
    (void)snprintf(reason, sizeof reason,
                   "field index %" PRId64 " is out of range for a record of %zu fields",
                   sonde_as_integer(index), field_count);
    return raise_argument_error(frame, 2, reason);
  }
  memcpy(&field, fields->bytes + index.bits * sizeof field, sizeof field);
  return field;
}

static const tiny_native builtins[] = {
    {"c_call", builtin_c_call, .next = &builtins[1]},
    {"c_read", builtin_c_read, .next = &builtins[2]},
    {"c_write", builtin_c_write, .next = &builtins[3]},
    {"c_field", builtin_c_field, .next = nullptr},
};

static const tiny_native *find_native_in_list(const tiny_native *list, const char *name,
                                              size_t length) {
  while (list && (strncmp(list->name, name, length) != 0 || list->name[length])) list = list->next;
  return list;
}

const tiny_native *tiny_find_native(tiny_state *state, const char *name, size_t length) {
  pthread_mutex_lock(&state->mutex);
  const tiny_native *defined = find_native_in_list(state->natives, name, length);
  pthread_mutex_unlock(&state->mutex);
  return defined ? defined : find_native_in_list(builtins, name, length);
}

void tiny_free_natives(tiny_state *state) {
  while (state->natives) {
    tiny_native *native = (tiny_native *)state->natives;
    state->natives = native->next;
    sonde_c_type_delete(native->signature);
    free(native);
  }
}
