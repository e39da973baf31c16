// The `sonde.ffi` module, and the marshalling between Lua and C values. See docs/native-calls.md.
//
// A C pointer is a light userdata; a full userdata converts to the address of its bytes. A C struct
// is a list of its field values.
#include "library/ffi.h"
#include "library/library.h"
#include <errno.h>
#include <inttypes.h>
#include <string.h>

// A userdata that owns a parsed C type and, optionally, a callback. Only boxes with a callback are
// exposed to guest code.
typedef struct type_box {
  const void *tag; // &type_box_tag; distinguishes a box from other userdata
  sonde_c_type *type;
  sonde_callback *callback; // the Lua function that it calls is the userdata's user value
} type_box;

static const char type_box_tag;

static type_box *as_type_box(sonde_value value) {
  if (value.type != SL_USERDATA) return nullptr;
  sl_userdata *userdata = sonde_as_pointer(value);
  type_box *self = sl_userdata_get_bytes(userdata);
  return userdata->size == sizeof *self && self->tag == &type_box_tag ? self : nullptr;
}

static void clear_type_box(type_box *self) {
  sonde_callback_delete(self->callback);
  sonde_c_type_delete(self->type);
  *self = (type_box){.tag = &type_box_tag};
}

static void clear_type_boxes(const sl_value_array *list, size_t first) {
  for (size_t i = first; i < list->count; i++) {
    type_box *self = as_type_box(list->items[i]);
    if (self) clear_type_box(self);
  }
}

void sl_ffi_destroy(const sl_collector *collector) {
  clear_type_boxes(&collector->finalizable, 0);
  clear_type_boxes(&collector->pending_finalization, collector->next_pending_index);
}

static sonde_value finalize_type_box(sonde_frame *frame) {
  type_box *self = as_type_box(sl_get_argument(frame, 1));
  if (!self) return sl_raise_argument_type_error(frame, 1, "callback");
  clear_type_box(self);
  return sl_make_empty_results();
}

static sonde_value get_type_box_metatable(sonde_frame *frame) {
  static const sl_function_entry metamethods[] = {
      SL_BUILTIN("ffi:__gc", finalize_type_box, nullptr), {}};
  sl_ffi_state *ffi = &sl_get_state(frame)->c.ffi;
  if (ffi->metatable) return sl_table_to_value(ffi->metatable);
  sl_table *metatable = sl_as_table(SL_TRY(sl_make_library(frame, metamethods, 0)));
  SL_TRY(sl_set_named_field(frame, metatable, "__name", sl_make_c_string(frame, "callback")));
  SL_TRY(sl_set_named_field(frame, metatable, "__metatable", sonde_boolean(false)));
  return sl_table_to_value(ffi->metatable = metatable);
}

// Returns a new type box that owns `type`, or an error. Deletes `type` on failure.
static sonde_value make_type_box(sonde_frame *frame, sonde_c_type *type) {
  sl_state *state = sl_get_state(frame);
  sonde_value metatable = get_type_box_metatable(frame);
  sl_userdata *userdata = sl_userdata_new(state, sizeof(type_box), 1);
  sonde_value value = sonde_pointer(SL_USERDATA, userdata);
  if (sonde_is_abrupt(metatable) || !userdata ||
      !sl_set_metatable(state, value, sl_as_table(metatable))) {
    sonde_c_type_delete(type);
    return sonde_is_abrupt(metatable) ? metatable : sl_raise_memory_error(frame);
  }
  *(type_box *)sl_userdata_get_bytes(userdata) = (type_box){.tag = &type_box_tag, .type = type};
  sl_heap_add_external_size(&state->heap, 1024); // estimated bytes allocated for `type`
  return value;
}

// Marshaller

static bool read_string(sonde_value value, const char **out) {
  if (sl_is_string(value)) *out = sl_as_string(value)->bytes;
  return sl_is_string(value);
}

static bool read_pointer(sonde_value value, void **out) {
  if (value.type != SL_USERDATA && value.type != SL_LIGHT_USERDATA) return false;
  const type_box *self = as_type_box(value);
  if (self && !self->callback) return false;
  *out = self ? sonde_callback_address(self->callback) : (void *)sl_get_address(value);
  return true;
}

// Reads `count` struct fields from the list `value` into `fields`. Returns false if `value` is not
// a table or element `count + 1` is not nil. A missing element is not detected, because nil
// represents a null pointer.
static bool read_record(sonde_value value, sonde_value *fields, size_t count) {
  if (value.type != SL_TABLE) return false;
  const sl_table *table = sl_as_table(value);
  for (size_t i = 0; i < count; i++) fields[i] = sl_table_get_integer(table, (int64_t)i + 1);
  return sl_is_nil(sl_table_get_integer(table, (int64_t)count + 1));
}

static sonde_value make_pointer(sonde_frame *, void *pointer) {
  return sonde_pointer(SL_LIGHT_USERDATA, pointer);
}

static sonde_value make_record(sonde_frame *frame, const sonde_value *fields, size_t count) {
  sonde_value record = SL_TRY(sl_make_table(frame, count, 0));
  for (size_t i = 0; i < count; i++) sl_set_field(&sl_as_table(record)->array[i], fields[i]);
  return record;
}

static sonde_value invoke_callback(sonde_frame *frame, sonde_value function,
                                   const sonde_value *arguments, size_t count) {
  sonde_value values[1 + SONDE_MAX_C_MEMBERS] = {function};
  memcpy(values + 1, arguments, count * sizeof *arguments);
  return sl_get_first_result(sl_get_state(frame),
                             sl_call_function_in_array(frame, values, 1 + count));
}

static sonde_value raise_error(sonde_frame *frame, uint32_t argument_number, const char *message) {
  return argument_number ? sl_raise_argument_error(frame, argument_number, "%s", message)
                         : sl_raise_error(frame, "%s", message);
}

// Bound functions

enum { SIGNATURE, ADDRESS, NAME, UPVALUE_COUNT };

static sonde_value call_bound_function(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  const sonde_c_type *signature = as_type_box(sl_get_field(sl_get_upvalue(frame, SIGNATURE)))->type;
  if (!signature) return sl_raise_error(frame, "the C function has been finalized");
  sonde_c_function *function = (sonde_c_function *)(uintptr_t)sl_get_upvalue(frame, ADDRESS)->bits;

  // Make the C call a protected call. Otherwise, an error in a callback would halt the coroutine
  // without unwinding the C call.
  sl_coroutine *running = state->running;
  sl_protected_call protected_call = {running->protected_call, frame,
                                      .handler = sl_get_message_handler(running)};
  running->protected_call = &protected_call;
  sonde_value result = sonde_c_call(frame, signature, function, 1);
  state->c.ffi.error_number = errno;
  running->protected_call = protected_call.outer;
  bool is_unprotected = sonde_completion_of(result) == SONDE_ERROR && !protected_call.outer;
  return is_unprotected ? sl_raise_value(frame, sonde_payload(result)) : result;
}

const char *sl_get_bound_function_name(sonde_value function) {
  const sl_native *native = sonde_as_pointer(function);
  if (function.type != SL_NATIVE || native->function != call_bound_function) return nullptr;
  sonde_value name = sl_get_field(&native->upvalues[NAME]);
  return sl_is_string(name) ? sl_as_string(name)->bytes : nullptr;
}

// Returns a native function that calls the C function at `address`. `signature` is a type box, and
// `name` is the symbol name as a string, or nil.
static sonde_value make_bound_function(sonde_frame *frame, sonde_value signature,
                                       const void *address, sonde_value name) {
  sonde_value function = SL_TRY(sl_make_native(frame, call_bound_function, UPVALUE_COUNT));
  sl_field *upvalues = ((sl_native *)sonde_as_pointer(function))->upvalues;
  sl_set_field(&upvalues[SIGNATURE], signature);
  sl_set_field(&upvalues[ADDRESS], sonde_pointer(SL_LIGHT_USERDATA, address));
  sl_set_field(&upvalues[NAME], name);
  return function;
}

static sonde_value define_global(sonde_frame *base, const char *name, sonde_c_type *signature,
                                 sonde_c_function *function) {
  sonde_value box = SL_TRY(make_type_box(base, signature)),
              key = SL_TRY(sl_make_c_string(base, name));
  sonde_value bound = SL_TRY(make_bound_function(base, box, (void *)(uintptr_t)function, key));
  return sl_set_raw_value(base, sl_as_table(SL_TRY(sl_check_globals(base))), key, bound);
}

static sonde_value find_global(sonde_frame *base, const char *name) {
  return sl_get_named_field(base, sl_as_table(SL_TRY(sl_check_globals(base))), name);
}

const sonde_marshaller sl_marshaller = {
    .has_booleans = true,
    .read_string = read_string,
    .read_pointer = read_pointer,
    .read_record = read_record,
    .is_function = sl_is_function,
    .type_name = sl_get_type_name,
    .make_string = sl_make_c_string,
    .make_pointer = make_pointer,
    .make_record = make_record,
    .call = invoke_callback,
    .raise_error = raise_error,
    .define = define_global,
    .find = find_global,
};

// Module functions

// Clears `error` and raises its message, as an argument error unless `argument_number` is 0.
static sonde_value raise_and_clear_error(sonde_frame *frame, uint32_t argument_number,
                                         sonde_error *error) {
  return raise_error(frame, argument_number,
                     sl_as_string(SL_TRY(sl_consume_error_message(frame, error)))->bytes);
}

typedef sonde_status parse_fn(const char *text, sonde_c_type **out, sonde_error *error);

// Parses argument `argument_number` with `parse`. Returns a type box, or an error.
static sonde_value parse_type_argument(sonde_frame *frame, uint32_t argument_number,
                                       parse_fn *parse) {
  sonde_c_type *type;
  sonde_error error = {};
  if (parse(SL_CHECK_C_STRING(frame, argument_number), &type, &error) != SONDE_OK) {
    return raise_and_clear_error(frame, argument_number, &error);
  }
  return make_type_box(frame, type);
}

// Like parse_type_argument for argument 1, but caches the box in the weak table that is upvalue 0.
static sonde_value parse_type_argument_cached(sonde_frame *frame) {
  sl_table *cache = sl_as_table(sl_get_field(sl_get_upvalue(frame, 0)));
  sonde_value text = SL_TRY(sl_check_string_and_count_steps(frame, 1)),
              box = sl_table_get(cache, text);
  if (!sl_is_nil(box) && as_type_box(box)->type) return box;
  box = SL_TRY(parse_type_argument(frame, 1, sonde_c_type_parse));
  SL_TRY(sl_set_raw_value(frame, cache, text, box));
  return box;
}

#define CHECK_TYPE(frame) (as_type_box(SL_TRY(parse_type_argument_cached(frame)))->type)

constexpr uint32_t NO_OFFSET = INT32_MAX; // an `offset_number` that matches no argument

// Returns the address given by pointer argument `argument_number` plus optional argument
// `offset_number`. For a full userdata, raises an error if `size` bytes at that offset are out of
// bounds.
static sonde_value resolve_address_argument(sonde_frame *frame, uint32_t argument_number,
                                            uint32_t offset_number, size_t size) {
  sonde_value value = sl_get_argument(frame, argument_number);
  uint64_t offset = (uint64_t)SL_GET_INTEGER_OR(frame, offset_number, 0);
  if ((value.type != SL_USERDATA && value.type != SL_LIGHT_USERDATA) || as_type_box(value) ||
      !sl_get_address(value)) {
    return sl_raise_argument_type_error(frame, argument_number, "pointer");
  }
  if (value.type == SL_USERDATA) {
    size_t capacity = ((const sl_userdata *)sonde_as_pointer(value))->size;
    if (offset > capacity || size > capacity - offset) {
      return sl_raise_argument_error(frame, argument_number,
                                     "offset %" PRId64
                                     " and size %zu are out of bounds for a buffer of %zu bytes",
                                     (int64_t)offset, size, capacity);
    }
  }
  return sonde_value_of(SL_LIGHT_USERDATA, (uintptr_t)sl_get_address(value) + offset);
}

// Returns the address of the symbol named by argument 1, as a light userdata. `library_number` is
// the number of the optional argument that holds the library path.
static sonde_value find_symbol(sonde_frame *frame, uint32_t library_number) {
  const char *name = SL_CHECK_C_STRING(frame, 1),
             *path = SL_GET_C_STRING_OR(frame, library_number, nullptr);
  sonde_error error = {};
  sonde_library *library;
  void *address;
  if (sonde_library_open(frame, path, false, &library, &error) != SONDE_OK) {
    return raise_and_clear_error(frame, library_number, &error);
  }
  if (sonde_library_find(library, name, &address, &error) != SONDE_OK) {
    return raise_and_clear_error(frame, 1, &error);
  }
  return make_pointer(frame, address);
}

static sonde_value builtin_ffi_symbol(sonde_frame *frame) {
  return find_symbol(frame, 2);
}

static sonde_value builtin_ffi_bind(sonde_frame *frame) {
  sonde_value target = sl_get_argument(frame, 1);
  bool is_named = target.type != SL_LIGHT_USERDATA;
  sonde_value address =
      SL_TRY(is_named ? find_symbol(frame, 3) : resolve_address_argument(frame, 1, NO_OFFSET, 0));
  sonde_value signature = SL_TRY(parse_type_argument(frame, 2, sonde_c_signature_parse));
  return make_bound_function(frame, signature, sonde_as_pointer(address),
                             is_named ? target : sonde_null());
}

static sonde_value builtin_ffi_callback(sonde_frame *frame) {
  sonde_value box = SL_TRY(parse_type_argument(frame, 1, sonde_c_signature_parse));
  sonde_value function = SL_TRY(sl_check_function(frame, 2));
  type_box *self = as_type_box(box);
  sonde_error error = {};
  if (sonde_callback_new(frame, self->type, function, &self->callback, &error) != SONDE_OK) {
    return raise_and_clear_error(frame, 1, &error);
  }
  sl_set_field(sl_get_user_value(sonde_as_pointer(box), 1), function);
  return box;
}

static sonde_value builtin_ffi_buffer(sonde_frame *frame) {
  int64_t size = SL_CHECK_INTEGER(frame, 1);
  if (size < 0) {
    return sl_raise_argument_error(frame, 1, "size must not be negative, got %" PRId64, size);
  }
  sl_userdata *buffer = sl_userdata_new(sl_get_state(frame), (size_t)size, 0);
  return buffer ? sonde_pointer(SL_USERDATA, buffer) : sl_raise_memory_error(frame);
}

static sonde_value builtin_ffi_sizeof(sonde_frame *frame) {
  return sonde_integer((int64_t)sonde_c_type_size(CHECK_TYPE(frame)));
}

static sonde_value builtin_ffi_read(sonde_frame *frame) {
  const sonde_c_type *type = CHECK_TYPE(frame);
  sonde_value address = SL_TRY(resolve_address_argument(frame, 2, 3, sonde_c_type_size(type)));
  return sonde_c_read(frame, type, sonde_as_pointer(address));
}

static sonde_value builtin_ffi_write(sonde_frame *frame) {
  const sonde_c_type *type = CHECK_TYPE(frame);
  sonde_value address = SL_TRY(resolve_address_argument(frame, 2, 3, sonde_c_type_size(type)));
  SL_TRY(sonde_c_write(frame, type, sonde_as_pointer(address), 4));
  return sl_make_empty_results();
}

static sonde_value builtin_ffi_offset(sonde_frame *frame) {
  return resolve_address_argument(frame, 1, 2, 0);
}

// Without a length argument, the result ends at the first NUL or, for a full userdata with no NUL,
// at the end of the userdata.
static sonde_value builtin_ffi_string(sonde_frame *frame) {
  bool has_length = !sl_is_nil(sl_get_argument(frame, 2));
  int64_t length = SL_GET_INTEGER_OR(frame, 2, 0);
  if (length < 0) {
    return sl_raise_argument_error(frame, 2, "length must not be negative, got %" PRId64, length);
  }
  const char *bytes =
      sonde_as_pointer(SL_TRY(resolve_address_argument(frame, 1, NO_OFFSET, (size_t)length)));
  if (has_length) return sl_make_string(frame, bytes, (size_t)length);
  sonde_value source = sl_get_argument(frame, 1);
  if (source.type != SL_USERDATA) return sl_make_c_string(frame, bytes);
  return sl_make_string(frame, bytes,
                        strnlen(bytes, ((sl_userdata *)sonde_as_pointer(source))->size));
}

static sonde_value builtin_ffi_errno(sonde_frame *frame) {
  return sonde_integer(sl_get_state(frame)->c.ffi.error_number);
}

sonde_value sl_open_ffi(sonde_frame *frame) {
  static const sl_function_entry functions[] = {
      SL_BUILTIN("ffi.bind", builtin_ffi_bind, nullptr),
      SL_BUILTIN("ffi.buffer", builtin_ffi_buffer, nullptr),
      SL_BUILTIN("ffi.callback", builtin_ffi_callback, nullptr),
      SL_BUILTIN("ffi.errno", builtin_ffi_errno, nullptr),
      SL_BUILTIN("ffi.offset", builtin_ffi_offset, nullptr),
      SL_BUILTIN("ffi.read", builtin_ffi_read, nullptr),
      SL_BUILTIN("ffi.sizeof", builtin_ffi_sizeof, nullptr),
      SL_BUILTIN("ffi.string", builtin_ffi_string, nullptr),
      SL_BUILTIN("ffi.symbol", builtin_ffi_symbol, nullptr),
      SL_BUILTIN("ffi.write", builtin_ffi_write, nullptr),
      {},
  };
  sonde_error error = {};
  sonde_library *program;
  if (sonde_library_open(frame, nullptr, false, &program, &error) != SONDE_OK) {
    return raise_and_clear_error(frame, 0, &error);
  }
  sonde_value cache = SL_TRY(sl_make_weak_table(frame, "v"));
  return sl_add_functions(frame, sl_as_table(SL_TRY(sl_make_table(frame, 0, 0))), functions, cache);
}
