// Translates the evaluator's IR into one contiguous buffer of machine code.
#ifndef SONDE_WORKER_BACKEND_H
#define SONDE_WORKER_BACKEND_H

#include "compiler/protocol.h"
#include <llvm-c/LLJIT.h>
#include <llvm-c/TargetMachine.h>
#include <stddef.h>

typedef struct llvm_backend {
  LLVMTargetMachineRef target_machine;
  LLVMTargetDataRef layout;
  LLVMOrcLLJITRef linker;
  uint8_t *buffer; // the code and constants of the last linked module
  size_t size;
  sonde__code_layout code_layout; // the offsets and sizes within `buffer`
} llvm_backend;

// Returns whether the generated code may use the instructions of x86-64-v3, which include AVX.
bool is_x86_64_v3_target(void);

// Initializes LLVM and `self`. The linker retains a pointer to `self`, so `self` must not move.
void backend_init(llvm_backend *self);

// Defines the host address of a C library function that LLVM may emit calls to.
void backend_define_symbol(llvm_backend *self, const char *name, uint64_t address);

LLVMModuleRef backend_create_module(const llvm_backend *self, LLVMContextRef context);
void backend_optimize(const llvm_backend *self, LLVMModuleRef module, const char *passes);

// Compiles `module` to an in-memory object file.
LLVMMemoryBufferRef backend_generate_object(const llvm_backend *self, LLVMModuleRef module);

// Takes ownership of `object`, and links it into `self->buffer`.
void backend_link(llvm_backend *self, LLVMMemoryBufferRef object, const char *entry_name);

#endif
