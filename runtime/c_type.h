// The internal representation of C types.
#ifndef SONDE_RUNTIME_C_TYPE_H
#define SONDE_RUNTIME_C_TYPE_H

#include <ffi.h>
#include <sonde/ffi.h>

typedef enum sonde__c_kind {
  SONDE__C_VOID,
  SONDE__C_BOOL,
  SONDE__C_SIGNED,
  SONDE__C_UNSIGNED,
  SONDE__C_BITS, // unsigned, but a negative integer is reinterpreted as its bit pattern
  SONDE__C_REAL,
  SONDE__C_POINTER,
  SONDE__C_STRING,
  SONDE__C_STRUCT,
  SONDE__C_FUNCTION,
} sonde__c_kind;

// On x86-64 and AArch64, the first six integer and pointer arguments are passed in registers
// regardless of type. A function with only such arguments is called directly, which avoids the
// argument classification that libffi repeats on every call.
static constexpr uint32_t SONDE__C_REGISTERS = 6;
#if defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#define SONDE__C_HAS_DIRECT_CALLS true
#else
#define SONDE__C_HAS_DIRECT_CALLS false
#endif

// The fields of a struct or the parameters of a function.
typedef struct sonde__c_members {
  uint32_t count;
  sonde_c_type *types[SONDE_MAX_C_MEMBERS];
  ffi_type *layouts[SONDE_MAX_C_MEMBERS + 1]; // terminated by nullptr

  ffi_type layout; // structs only
  size_t offsets[SONDE_MAX_C_MEMBERS];

  sonde_c_type *result; // functions only
  bool is_variadic;
  ffi_cif cif;             // valid unless `is_variadic`
  bool is_direct;          // the arguments and the result are all passed in integer registers
  uint32_t split_argument; // see sonde__c_find_split_argument
  bool takes_frame;        // the function is a sonde_host_fn, which receives `data`
  void *data;
} sonde__c_members;

// A struct or function type shares one allocation with its `members`, and owns the member types.
// All other types are static constants.
struct sonde_c_type {
  sonde__c_kind kind;
  const char *name;
  ffi_type *layout;
  sonde__c_members *members;
};

// Returns the built-in type whose name is the `length` bytes at `name`, or nullptr.
const sonde_c_type *sonde__c_type_find(const char *name, size_t length);

#endif
