#include "runtime/c_abi.h"

#ifdef __x86_64__
constexpr bool IS_SYSTEM_V_AMD64 = true;
#else
constexpr bool IS_SYSTEM_V_AMD64 = false;
#endif

constexpr size_t EIGHTBYTE_SIZE = 8;
constexpr size_t MAX_REGISTER_ARGUMENT_SIZE = 16;
constexpr uint32_t SSE_REGISTER_COUNT = 8;

// Returns a mask in which bit N is set if eightbyte N has a field of `type` that is not floating
// point. `type` starts at `offset` in the argument.
static unsigned find_integer_eightbytes(const sonde_c_type *type, size_t offset) {
  if (type->kind == SONDE__C_REAL) return 0;
  if (type->kind != SONDE__C_STRUCT) return 1U << offset / EIGHTBYTE_SIZE;
  unsigned mask = 0;
  for (uint32_t i = 0; i < type->members->count; i++)
    mask |= find_integer_eightbytes(type->members->types[i], offset + type->members->offsets[i]);
  return mask;
}

uint32_t sonde__c_find_split_argument(const sonde__c_members *function) {
  // A result larger than MAX_REGISTER_ARGUMENT_SIZE is returned through a hidden pointer, which
  // occupies the first integer register.
  uint32_t integer_count = function->result->layout->size > MAX_REGISTER_ARGUMENT_SIZE;
  uint32_t sse_count = 0;
  for (uint32_t i = 0; IS_SYSTEM_V_AMD64 && i < function->count; i++) {
    size_t size = function->layouts[i]->size;
    if (size > MAX_REGISTER_ARGUMENT_SIZE) continue;
    unsigned mask = find_integer_eightbytes(function->types[i], 0);
    uint32_t eightbyte_count = size > EIGHTBYTE_SIZE ? 2 : 1;
    uint32_t needed_integers = (mask & 1) + (mask >> 1),
             needed_sse = eightbyte_count - needed_integers;
    if (integer_count + needed_integers > SONDE__C_REGISTERS ||
        sse_count + needed_sse > SSE_REGISTER_COUNT) {
      continue; // the whole argument is passed on the stack
    }
    integer_count += needed_integers;
    sse_count += needed_sse;
    if (integer_count == SONDE__C_REGISTERS && eightbyte_count == 2 && mask == 1) return i + 1;
  }
  return 0;
}

uint32_t sonde__c_split_struct_argument(const sonde__c_members *function, ffi_type **layouts,
                                        void **addresses, uint32_t count) {
  uint32_t second = function->split_argument;
  if (second == 0) return 0;
  for (uint32_t i = count; i > second; i--) {
    layouts[i] = layouts[i - 1];
    addresses[i] = addresses[i - 1];
  }
  // Pass the second eightbyte as a double even if it has only 4 bytes, because a variadic call
  // accepts no float. Reading 8 bytes is safe: the argument's buffer is larger than 16 bytes.
  layouts[second - 1] = &ffi_type_uint64;
  layouts[second] = &ffi_type_double;
  addresses[second] = (char *)addresses[second - 1] + EIGHTBYTE_SIZE;
  return 1;
}
