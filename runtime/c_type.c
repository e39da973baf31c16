// The parser for C types and signatures.
#include "runtime/c_type.h"
#include "runtime/c_abi.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static_assert(sizeof(size_t) == sizeof(long) && sizeof(bool) == 1,
              "named_types requires these sizes");

static const sonde_c_type named_types[] = {
    {SONDE__C_VOID, "void", &ffi_type_void, nullptr},
    {SONDE__C_BOOL, "bool", &ffi_type_uint8, nullptr},
    {SONDE__C_SIGNED, "int", &ffi_type_sint, nullptr},
    {SONDE__C_SIGNED, "long", &ffi_type_slong, nullptr},
    {SONDE__C_SIGNED, "i8", &ffi_type_sint8, nullptr},
    {SONDE__C_SIGNED, "i16", &ffi_type_sint16, nullptr},
    {SONDE__C_SIGNED, "i32", &ffi_type_sint32, nullptr},
    {SONDE__C_SIGNED, "i64", &ffi_type_sint64, nullptr},
    {SONDE__C_UNSIGNED, "uint", &ffi_type_uint, nullptr},
    {SONDE__C_UNSIGNED, "ulong", &ffi_type_ulong, nullptr},
    {SONDE__C_UNSIGNED, "size", &ffi_type_ulong, nullptr},
    {SONDE__C_UNSIGNED, "u8", &ffi_type_uint8, nullptr},
    {SONDE__C_UNSIGNED, "u16", &ffi_type_uint16, nullptr},
    {SONDE__C_UNSIGNED, "u32", &ffi_type_uint32, nullptr},
    {SONDE__C_BITS, "u64", &ffi_type_uint64, nullptr},
    {SONDE__C_REAL, "float", &ffi_type_float, nullptr},
    {SONDE__C_REAL, "double", &ffi_type_double, nullptr},
    {SONDE__C_POINTER, "pointer", &ffi_type_pointer, nullptr},
    {SONDE__C_STRING, "string", &ffi_type_pointer, nullptr},
};

const sonde_c_type *sonde__c_type_find(const char *name, size_t length) {
  for (size_t i = 0; i < sizeof named_types / sizeof named_types[0]; i++) {
    const char *type_name = named_types[i].name;
    if (strncmp(type_name, name, length) == 0 && type_name[length] == '\0') return &named_types[i];
  }
  return nullptr;
}

void sonde_c_type_delete(sonde_c_type *self) {
  if (!self || !self->members) return;
  for (uint32_t i = 0; i < self->members->count; i++) sonde_c_type_delete(self->members->types[i]);
  sonde_c_type_delete(self->members->result);
  free(self);
}

size_t sonde_c_type_size(const sonde_c_type *self) {
  return self->kind == SONDE__C_VOID ? 0 : self->layout->size;
}

// The state of the C type parser. After the first error, every parse function returns without
// further changes to `status`. The partially built type remains valid for sonde_c_type_delete.
typedef struct parser {
  const char *text, *cursor;
  uint32_t depth;
  sonde_status status;
  sonde_error *error;
} parser;

[[gnu::format(printf, 2, 3)]] static void set_parse_error(parser *self, const char *format, ...) {
  if (self->status != SONDE_OK) return;
  char message[100];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  self->status = sonde_error_set(self->error, SONDE_BAD_ARGUMENT, "%s at character %td of '%.200s'",
                                 message, self->cursor - self->text + 1, self->text);
}

static bool accept_token(parser *self, const char *token) {
  self->cursor += strspn(self->cursor, " \t\r\n");
  if (self->status != SONDE_OK || strncmp(self->cursor, token, strlen(token)) != 0) return false;
  self->cursor += strlen(token);
  return true;
}

static sonde_c_type *create_compound_type(parser *self, sonde__c_kind kind, const char *name) {
  struct {
    sonde_c_type type;
    sonde__c_members members;
  } *block = calloc(1, sizeof *block);
  if (!block) {
    self->status =
        sonde_error_set(self->error, SONDE_NO_MEMORY, "out of memory allocating a C type");
    return nullptr;
  }
  block->type = (sonde_c_type){kind, name, &ffi_type_pointer, &block->members};
  return &block->type;
}

static sonde_c_type *parse_type(parser *self);

static void parse_member(parser *self, sonde__c_members *members) {
  if (members->count == SONDE_MAX_C_MEMBERS) {
    set_parse_error(self, "more than %d fields or parameters", SONDE_MAX_C_MEMBERS);
    return;
  }
  sonde_c_type *type = parse_type(self);
  if (!type) return;
  if (type->kind == SONDE__C_VOID) set_parse_error(self, "only a result can be void");
  members->types[members->count] = type;
  members->layouts[members->count++] = type->layout;
}

static sonde_c_type *parse_struct(parser *self) {
  sonde_c_type *type = create_compound_type(self, SONDE__C_STRUCT, "struct");
  if (!type) return nullptr;
  sonde__c_members *members = type->members;
  do parse_member(self, members);
  while (accept_token(self, ","));
  if (!accept_token(self, "}")) set_parse_error(self, "',' or '}' expected");

  members->layout = (ffi_type){.type = FFI_TYPE_STRUCT, .elements = members->layouts};
  type->layout = &members->layout;
  if (self->status == SONDE_OK &&
      (ffi_get_struct_offsets(FFI_DEFAULT_ABI, type->layout, members->offsets) != FFI_OK ||
       type->layout->size > SONDE_MAX_C_SIZE)) {
    set_parse_error(self, "struct size %zu exceeds the maximum of %d bytes", type->layout->size,
                    SONDE_MAX_C_SIZE);
  }
  return type;
}

static bool is_register_type(const sonde_c_type *type) {
  return type->kind != SONDE__C_REAL && type->kind != SONDE__C_STRUCT;
}

static bool can_call_directly(const sonde__c_members *members) {
  if (members->is_variadic || members->count > SONDE__C_REGISTERS) return false;
  for (uint32_t i = 0; i < members->count; i++) {
    if (!is_register_type(members->types[i])) return false;
  }
  return is_register_type(members->result);
}

// Parses a parameter list after its opening parenthesis, and returns a function type that owns the
// return type `result`. Returns `result` itself on allocation failure.
static sonde_c_type *parse_function(parser *self, sonde_c_type *result) {
  sonde_c_type *type = create_compound_type(self, SONDE__C_FUNCTION, "function");
  if (!type) return result;
  sonde__c_members *members = type->members;
  members->result = result;
  if (!accept_token(self, ")")) {
    do {
      members->is_variadic = members->count > 0 && accept_token(self, "...");
      if (!members->is_variadic) parse_member(self, members);
    } while (!members->is_variadic && accept_token(self, ","));
    if (!accept_token(self, ")"))
      set_parse_error(self, members->is_variadic ? "')' expected" : "',' or ')' expected");
  }
  if (self->status == SONDE_OK && !members->is_variadic &&
      ffi_prep_cif(&members->cif, FFI_DEFAULT_ABI, members->count, result->layout,
                   members->layouts) != FFI_OK) {
    set_parse_error(self, "signature not supported by libffi");
  }
  if (self->status == SONDE_OK) members->split_argument = sonde__c_find_split_argument(members);
  members->is_direct = SONDE__C_HAS_DIRECT_CALLS && can_call_directly(members);
  return type;
}

static sonde_c_type *parse_name(parser *self) {
  size_t length = strspn(self->cursor, "abcdefghijklmnopqrstuvwxyz0123456789_");
  const sonde_c_type *type = sonde__c_type_find(self->cursor, length);
  if (!type && length == 0) set_parse_error(self, "type expected");
  if (!type && length > 0)
    set_parse_error(self, "unknown type '%.*s'", length < 40 ? (int)length : 40, self->cursor);
  if (!type) return nullptr;
  self->cursor += length;
  return (sonde_c_type *)type; // a type without members is never modified or freed
}

static sonde_c_type *parse_type(parser *self) {
  if (self->depth == SONDE_MAX_C_DEPTH) {
    set_parse_error(self, "type nesting depth exceeds %d", SONDE_MAX_C_DEPTH);
    return nullptr;
  }
  self->depth++;
  sonde_c_type *type = accept_token(self, "{") ? parse_struct(self) : parse_name(self);
  if (type && accept_token(self, "(")) type = parse_function(self, type);
  self->depth--;
  return type;
}

static sonde_status parse_type_string(const char *text, bool expects_function, sonde_c_type **out,
                                      sonde_error *error) {
  parser self = {.text = text, .cursor = text, .error = error};
  sonde_c_type *type = parse_type(&self);
  if (expects_function && type && type->kind != SONDE__C_FUNCTION)
    set_parse_error(&self, "'(' expected");
  if (accept_token(&self, "") && *self.cursor)
    set_parse_error(&self, "unexpected text '%.40s'", self.cursor);
  if (self.status == SONDE_OK) {
    *out = type;
  } else {
    sonde_c_type_delete(type);
  }
  return self.status;
}

sonde_status sonde_c_type_parse(const char *text, sonde_c_type **out, sonde_error *error) {
  return parse_type_string(text, false, out, error);
}

sonde_status sonde_c_signature_parse(const char *text, sonde_c_type **out, sonde_error *error) {
  return parse_type_string(text, true, out, error);
}
