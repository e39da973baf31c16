#include "compiler/worker/bitcode_modules.h"
#include "compiler/worker/decoded_function.h"
#include "compiler/worker/diagnostics.h"
#include <llvm-c/BitReader.h>
#include <uthash.h>

typedef struct global {
  LLVMValueRef value;
  uint64_t address;
  bool is_decoded;
  const decoded_function *function;
  // Among globals with the same address, `by_address` prefers a function definition.
  UT_hash_handle by_value, by_address;
} global;

static global *find_global(const bitcode_modules *self, uint64_t address) {
  global *entry;
  HASH_FIND(by_address, self->by_address, &address, sizeof address, entry);
  return entry;
}

static bool has_body(const global *self) {
  return LLVMIsAFunction(self->value) && !LLVMIsDeclaration(self->value);
}

void modules_init(bitcode_modules *self, LLVMTargetDataRef layout) {
  *self = (bitcode_modules){.context = LLVMContextCreate(), .layout = layout};
  arena_init(&self->arena);
}

void modules_add(bitcode_modules *self, const void *bitcode, size_t size, const uint64_t *addresses,
                 size_t address_count) {
  LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRange(bitcode, size, "", false);
  LLVMModuleRef module;
  if (LLVMParseBitcodeInContext2(self->context, buffer, &module))
    exit_with_failure("cannot parse a bitcode module of %zu bytes", size);
  LLVMDisposeMemoryBuffer(buffer);

  LLVMValueRef table = LLVMGetNamedGlobal(module, ADDRESS_TABLE);
  if (!table || LLVMGetArrayLength2(LLVMGlobalGetValueType(table)) != address_count) {
    exit_with_failure("a module does not match its address table of %zu entries", address_count);
  }
  for (size_t i = 0; i < address_count; i++) {
    global *entry = ARENA_NEW(&self->arena, global);
    entry->value = LLVMGetAggregateElement(LLVMGetInitializer(table), (unsigned)i);
    entry->address = addresses[i];
    HASH_ADD(by_value, self->by_value, value, sizeof(LLVMValueRef), entry);
    global *existing = find_global(self, entry->address);
    if (existing && has_body(existing)) continue;
    if (existing) HASH_DELETE(by_address, self->by_address, existing);
    HASH_ADD(by_address, self->by_address, address, sizeof entry->address, entry);
  }
}

uint64_t modules_get_address(const bitcode_modules *self, LLVMValueRef value) {
  const global *entry;
  HASH_FIND(by_value, self->by_value, &value, sizeof(LLVMValueRef), entry);
  return entry ? entry->address : 0;
}

const char *modules_get_name(const bitcode_modules *self, uint64_t address) {
  const global *entry = find_global(self, address);
  size_t length;
  return entry ? LLVMGetValueName2(entry->value, &length) : nullptr;
}

const decoded_function *modules_get_function(bitcode_modules *self, uint64_t address) {
  global *entry = find_global(self, address);
  if (!entry || !has_body(entry)) return nullptr;
  if (!entry->is_decoded) entry->function = decode_function(self, entry->value);
  entry->is_decoded = true;
  return entry->function;
}
