#include "runtime/c_values.h"
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "integer narrowing copies the first bytes");

sonde_value sonde__c_raise_error(const sonde__c_writer *self, const char *format, ...) {
  char message[200];
  int start = self->argument ? 0 : snprintf(message, sizeof message, "bad callback result: ");
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message + start, sizeof message - (size_t)start, format, arguments);
  va_end(arguments);
  return sonde__get_marshaller(self->frame)->raise_error(self->frame, self->argument, message);
}

static sonde_value raise_type_error(const sonde__c_writer *self, const sonde_c_type *type,
                                    sonde_value value) {
  const char *actual_type = sonde__get_marshaller(self->frame)->type_name(value);
  return sonde__c_raise_error(self, "%s expected, got %s", type->name, actual_type);
}

// Copies a scalar of `size` bytes. Each case uses a constant size, so that memcpy compiles to a
// single move instead of a call.
static void copy_scalar(void *destination, const void *source, size_t size) {
  switch (size) {
  case 8: memcpy(destination, source, 8); break;
  case 4: memcpy(destination, source, 4); break;
  case 2: memcpy(destination, source, 2); break;
  default: memcpy(destination, source, 1);
  }
}

static bool is_in_range(const sonde_c_type *type, int64_t integer) {
  size_t bits = 8 * type->layout->size;
  switch (type->kind) {
  case SONDE__C_BOOL: return integer == 0 || integer == 1;
  case SONDE__C_UNSIGNED: return integer >= 0 && (bits == 64 || integer >> bits == 0);
  case SONDE__C_SIGNED: return integer >> (bits - 1) == (integer < 0 ? -1 : 0);
  default: return true;
  }
}

static sonde_value convert_integer(const sonde__c_writer *self, const sonde_c_type *type,
                                   sonde_value value, void *out) {
  int64_t integer = sonde_as_integer(value);
  if (type->kind == SONDE__C_BOOL && (value.type == SONDE_FALSE || value.type == SONDE_TRUE)) {
    integer = value.type == SONDE_TRUE;
  } else if (value.type == SONDE_FLOAT) {
    double real = sonde_as_float(value);
    integer = real >= -0x1p63 && real < 0x1p63 ? (int64_t)real : 0;
    if ((double)integer != real)
      return sonde__c_raise_error(self, "%g is not an exact %s", real, type->name);
  } else if (value.type != SONDE_INTEGER) {
    return raise_type_error(self, type, value);
  }
  if (!is_in_range(type, integer)) {
    return sonde__c_raise_error(self, "%" PRId64 " is out of range for %s", integer, type->name);
  }
  copy_scalar(out, &integer, type->layout->size);
  return sonde_null();
}

static sonde_value convert_real(const sonde__c_writer *self, const sonde_c_type *type,
                                sonde_value value, void *out) {
  if (value.type != SONDE_INTEGER && value.type != SONDE_FLOAT)
    return raise_type_error(self, type, value);
  double real = value.type == SONDE_FLOAT ? sonde_as_float(value) : (double)sonde_as_integer(value);
  if (type->layout->size == sizeof real) {
    memcpy(out, &real, sizeof real);
    return sonde_null();
  }
  float narrow = (float)real;
  if (__builtin_isinf(narrow) && !__builtin_isinf(real)) {
    return sonde__c_raise_error(self, "%g is out of range for float", real);
  }
  memcpy(out, &narrow, sizeof narrow);
  return sonde_null();
}

static sonde_value make_temporary_callback(const sonde__c_writer *self, const sonde_c_type *type,
                                           sonde_value function, void **out) {
  sonde_callback *callback;
  sonde_error error = {};
  if (sonde_callback_new(self->frame, type, function, &callback, &error) != SONDE_OK) {
    char message[100];
    (void)snprintf(message, sizeof message, "%s", sonde_error_message(&error));
    sonde_error_clear(&error);
    return sonde__c_raise_error(self, "%s", message);
  }
  sonde__callbacks_add(self->callbacks, callback);
  *out = sonde_callback_address(callback);
  return sonde_null();
}

static sonde_value convert_pointer(const sonde__c_writer *self, const sonde_c_type *type,
                                   sonde_value value, void *out) {
  const sonde_marshaller *marshaller = sonde__get_marshaller(self->frame);
  void *pointer = nullptr;
  if (value.type != SONDE_NULL && !marshaller->read_pointer(value, &pointer)) {
    const char *string = nullptr;
    bool is_convertible = type->kind == SONDE__C_FUNCTION ? marshaller->is_function(value)
                                                          : marshaller->read_string(value, &string);
    if (!is_convertible) return raise_type_error(self, type, value);
    if (!self->callbacks) {
      return sonde__c_raise_error(self, "a %s converts to C only as a call argument",
                                  marshaller->type_name(value));
    }
    pointer = (void *)string;
    sonde_value outcome =
        string ? sonde_null() : make_temporary_callback(self, type, value, &pointer);
    if (sonde_is_abrupt(outcome)) return outcome;
  }
  memcpy(out, (void *)&pointer, sizeof pointer);
  return sonde_null();
}

static sonde_value convert_struct(const sonde__c_writer *self, const sonde_c_type *type,
                                  sonde_value value, unsigned char *out) {
  const sonde__c_members *members = type->members;
  sonde_value fields[SONDE_MAX_C_MEMBERS], outcome = sonde_null();
  if (!sonde__get_marshaller(self->frame)->read_record(value, fields, members->count)) {
    return sonde__c_raise_error(
        self, "cannot convert the %s value to a struct of %" PRIu32 " fields",
        sonde__get_marshaller(self->frame)->type_name(value), members->count);
  }
  memset(out, 0, type->layout->size);
  for (uint32_t i = 0; i < members->count && !sonde_is_abrupt(outcome); i++) {
    outcome = sonde__c_convert_value(self, members->types[i], fields[i], out + members->offsets[i]);
  }
  return outcome;
}

sonde_value sonde__c_convert_value(const sonde__c_writer *self, const sonde_c_type *type,
                                   sonde_value value, void *out) {
  switch (type->kind) {
  case SONDE__C_VOID: return sonde_null();
  case SONDE__C_REAL: return convert_real(self, type, value, out);
  case SONDE__C_STRUCT: return convert_struct(self, type, value, out);
  case SONDE__C_POINTER:
  case SONDE__C_STRING:
  case SONDE__C_FUNCTION: return convert_pointer(self, type, value, out);
  default: return convert_integer(self, type, value, out);
  }
}

sonde_value sonde_c_write(sonde_frame *frame, const sonde_c_type *type, void *address,
                          uint32_t argument) {
  sonde__c_writer writer = {.frame = frame, .argument = argument};
  if (argument > frame->argument_count)
    return sonde__c_raise_error(&writer, "%s expected, got no value", type->name);
  sonde__c_value buffer; // leaves `address` unmodified if the conversion fails
  sonde_value outcome =
      sonde__c_convert_value(&writer, type, sonde_load(&frame->slots[argument - 1]), buffer.bytes);
  if (!sonde_is_abrupt(outcome)) memcpy(address, buffer.bytes, sonde_c_type_size(type));
  return outcome;
}

static sonde_value read_struct(sonde_frame *frame, const sonde__c_members *members,
                               const unsigned char *bytes) {
  sonde_value fields[SONDE_MAX_C_MEMBERS];
  for (uint32_t i = 0; i < members->count; i++) {
    fields[i] = sonde_c_read(frame, members->types[i], bytes + members->offsets[i]);
    if (sonde_is_abrupt(fields[i])) return fields[i];
  }
  return sonde__get_marshaller(frame)->make_record(frame, fields, members->count);
}

sonde_value sonde_c_read(sonde_frame *frame, const sonde_c_type *type, const void *address) {
  if (type->kind == SONDE__C_VOID) return sonde_null();
  if (type->kind == SONDE__C_STRUCT) return read_struct(frame, type->members, address);
  union {
    uint64_t bits;
    float narrow;
    double real;
    void *pointer;
  } scalar = {};
  size_t size = type->layout->size;
  copy_scalar(&scalar, address, size);

  const sonde_marshaller *marshaller = sonde__get_marshaller(frame);
  switch (type->kind) {
  case SONDE__C_BOOL:
    return marshaller->has_booleans ? sonde_boolean(scalar.bits) : sonde_integer(scalar.bits != 0);
  case SONDE__C_SIGNED: return sonde_integer(sonde__c_sign_extend(type, scalar.bits));
  case SONDE__C_UNSIGNED:
  case SONDE__C_BITS: return sonde_integer((int64_t)scalar.bits);
  case SONDE__C_REAL: return sonde_float(size == sizeof(float) ? scalar.narrow : scalar.real);
  default:
    if (!scalar.pointer) return sonde_null();
    return type->kind == SONDE__C_STRING ? marshaller->make_string(frame, scalar.pointer)
                                         : marshaller->make_pointer(frame, scalar.pointer);
  }
}
