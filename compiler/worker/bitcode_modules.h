// The bitcode modules received from the host, with their globals indexed by host address.
#ifndef SONDE_WORKER_BITCODE_MODULES_H
#define SONDE_WORKER_BITCODE_MODULES_H

#include "compiler/worker/arena.h"
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <string.h>

// The array in each module that lists its globals in the order of the host's address table.
#define ADDRESS_TABLE "sonde.addresses"

// The annotation that SONDE_NO_VISIBLE_EFFECTS expands to. sonde-embed converts it to a string
// attribute of the same name, which LLVM ignores.
static constexpr char NO_VISIBLE_EFFECTS[] = "sonde-no-visible-effects";

static inline unsigned get_attribute_kind(const char *name) {
  return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

// LLVM does not count the case values of a switch among its operands. The following two functions
// include them: operand 0 of a switch is its condition, and operand `index` is the value for
// successor `index`.
static inline unsigned count_operands(LLVMValueRef user) {
  return LLVMIsASwitchInst(user) ? LLVMGetNumSuccessors(user) : (unsigned)LLVMGetNumOperands(user);
}

static inline LLVMValueRef get_operand(LLVMValueRef user, unsigned index) {
  if (index > 0 && LLVMIsASwitchInst(user)) return LLVMGetSwitchCaseValue(user, index);
  return LLVMGetOperand(user, index);
}

// Bits of LLVM's `memory` attribute, for which its C API has no names. Each location has a read bit
// and a write bit, in the order of IRMemLocation in llvm/Support/ModRef.h.
static_assert(LLVM_VERSION_MAJOR == 22, "check the encoding of the memory attribute");
enum : uint64_t {
  MEMORY_READ_ANY = 0x555,
  MEMORY_WRITE_ANY = 0xAAA,
  MEMORY_WRITE_INACCESSIBLE = 0x008,
};

typedef struct bitcode_modules {
  LLVMContextRef context;
  LLVMTargetDataRef layout;
  memory_arena arena;
  struct global *by_value, *by_address;
} bitcode_modules;

void modules_init(bitcode_modules *self, LLVMTargetDataRef layout);
void modules_add(bitcode_modules *self, const void *bitcode, size_t size, const uint64_t *addresses,
                 size_t address_count);

// Returns the host address of the function or variable `value`, or 0 if it has none.
uint64_t modules_get_address(const bitcode_modules *self, LLVMValueRef value);

// Returns the name of the function or variable at `address`, or nullptr.
const char *modules_get_name(const bitcode_modules *self, uint64_t address);

// Returns the decoded function at `address`. Returns nullptr if the function is not defined in a
// node file, is a boundary, or uses an unsupported construct; compiled code then calls the function
// instead of inlining it.
const struct decoded_function *modules_get_function(bitcode_modules *self, uint64_t address);

#endif
