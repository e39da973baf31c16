#include "compiler/worker/backend.h"
#include "compiler/worker/diagnostics.h"
#include <llvm-c/Core.h>
#include <llvm-c/Object.h>
#include <llvm-c/OrcEE.h>
#include <llvm-c/Support.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t BUFFER_SIZE = (size_t)16 * 1024 * 1024;
constexpr size_t PAGE_SIZE = 4096;

// Compile latency must be low, because the interpreter runs until the code is installed. These
// options disable passes that barely improve code that is mostly guards and loads.
//
// Do not add -fast-isel, though it saves a third of the compile time. FastISel is meant for
// unoptimized IR, and silently miscompiles optimized IR: given `inttoptr (bitcast double)`, LLVM 22
// uses an XMM register as a base address.
static const char *const llvm_options[] = {
    "sonde-compiler",
    "-enable-misched=false",
    "-disable-lsr",
    "-disable-constant-hoisting",
    "-disable-machine-licm",
    "-disable-postra-machine-licm",
    "-disable-machine-cse",
    "-disable-machine-sink",
    "-disable-postra-machine-sink",
    "-disable-early-taildup",
    "-disable-tail-duplicate",
    "-disable-branch-fold",
    "-disable-copyprop",
    "-disable-peephole",
};

static void check_llvm_error(LLVMErrorRef error) {
  if (error) exit_with_failure("%s", LLVMGetErrorMessage(error));
}

bool is_x86_64_v3_target(void) {
#ifdef __x86_64__
  return __builtin_cpu_supports("x86-64-v3");
#else
  return false;
#endif
}

static LLVMTargetMachineRef create_target_machine(void) {
  char *triple = LLVMGetDefaultTargetTriple(), *error_message;
  LLVMTargetRef target;
  if (LLVMGetTargetFromTriple(triple, &target, &error_message))
    exit_with_failure("%s", error_message);
  // Target a microarchitecture level: tuning for the host CPU increases compile time and does not
  // make the code faster.
#ifdef __x86_64__
  const char *processor = is_x86_64_v3_target() ? "x86-64-v3" : "x86-64";
#else
  const char *processor = "generic";
#endif
  LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
      target, triple, processor, "", LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
  LLVMDisposeMessage(triple);
  return machine;
}

// Linking. All sections are allocated in one buffer, so the host can relocate them as a unit.

static uint8_t *allocate_section(llvm_backend *self, uintptr_t size, unsigned alignment) {
  size_t start = alignment ? (self->size + alignment - 1) / alignment * alignment : self->size;
  if (start + size > BUFFER_SIZE)
    exit_with_failure("the machine code exceeds %zu bytes", BUFFER_SIZE);
  memset(self->buffer + self->size, 0, start + size - self->size);
  self->size = start + size;
  return self->buffer + start;
}

static uint8_t *allocate_code_section(void *data, uintptr_t size, unsigned alignment, unsigned,
                                      const char *) {
  return allocate_section(data, size, alignment);
}

static uint8_t *allocate_data_section(void *data, uintptr_t size, unsigned alignment, unsigned,
                                      const char *name, LLVMBool is_read_only) {
  (void)is_read_only; // only the linker writes to data sections
  llvm_backend *self = data;
  uint8_t *section = allocate_section(self, size, alignment);
  if (strcmp(name, ".eh_frame") == 0) {
    self->code_layout.eh_frame_offset = (uint64_t)(section - self->buffer);
    self->code_layout.eh_frame_size = size;
  }
  return section;
}

static void *get_memory_context(void *data) {
  return data;
}

static void ignore_memory_manager_event(void *) {}

static LLVMBool finalize_memory(void *, char **) {
  return false;
}

static LLVMOrcObjectLayerRef create_linking_layer(void *data, LLVMOrcExecutionSessionRef session,
                                                  const char *) {
  return LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
      session, data, get_memory_context, ignore_memory_manager_event, allocate_code_section,
      allocate_data_section, finalize_memory, ignore_memory_manager_event);
}

void backend_init(llvm_backend *self) {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  LLVMInitializeNativeAsmParser();
  LLVMInitializeNativeDisassembler();
  LLVMParseCommandLineOptions(sizeof llvm_options / sizeof llvm_options[0], llvm_options, "");
  *self = (llvm_backend){.target_machine = create_target_machine(),
                         .buffer = aligned_alloc(PAGE_SIZE, BUFFER_SIZE)};
  if (!self->buffer) exit_with_failure("out of memory allocating the code buffer");
  self->layout = LLVMCreateTargetDataLayout(self->target_machine);

  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_linking_layer, self);
  check_llvm_error(LLVMOrcCreateLLJIT(&self->linker, builder));
}

void backend_define_symbol(llvm_backend *self, const char *name, uint64_t address) {
  LLVMJITSymbolFlags flags = {.GenericFlags = LLVMJITSymbolGenericFlagsExported};
  LLVMOrcCSymbolMapPair symbol = {LLVMOrcLLJITMangleAndIntern(self->linker, name),
                                  {address, flags}};
  check_llvm_error(LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(self->linker),
                                         LLVMOrcAbsoluteSymbols(&symbol, 1)));
}

LLVMModuleRef backend_create_module(const llvm_backend *self, LLVMContextRef context) {
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext("unit", context);
  char *triple = LLVMGetTargetMachineTriple(self->target_machine);
  LLVMSetTarget(module, triple);
  LLVMDisposeMessage(triple);
  LLVMSetModuleDataLayout(module, self->layout);
  return module;
}

void backend_optimize(const llvm_backend *self, LLVMModuleRef module, const char *passes) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  check_llvm_error(LLVMRunPasses(module, passes, self->target_machine, options));
  LLVMDisposePassBuilderOptions(options);
}

LLVMMemoryBufferRef backend_generate_object(const llvm_backend *self, LLVMModuleRef module) {
  LLVMMemoryBufferRef object;
  char *error_message;
  if (LLVMTargetMachineEmitToMemoryBuffer(self->target_machine, module, LLVMObjectFile,
                                          &error_message, &object)) {
    exit_with_failure("%s", error_message);
  }
  return object;
}

static size_t get_function_size(LLVMMemoryBufferRef object, const char *name) {
  char *error_message;
  LLVMBinaryRef binary = LLVMCreateBinary(object, nullptr, &error_message);
  if (!binary) exit_with_failure("%s", error_message);
  size_t size = 0;
  LLVMSymbolIteratorRef symbol = LLVMObjectFileCopySymbolIterator(binary);
  for (; !LLVMObjectFileIsSymbolIteratorAtEnd(binary, symbol); LLVMMoveToNextSymbol(symbol)) {
    if (strcmp(LLVMGetSymbolName(symbol), name) == 0) size = LLVMGetSymbolSize(symbol);
  }
  LLVMDisposeSymbolIterator(symbol);
  LLVMDisposeBinary(binary);
  return size;
}

void backend_link(llvm_backend *self, LLVMMemoryBufferRef object, const char *entry_name) {
  self->size = 0;
  self->code_layout.entry_size = get_function_size(object, entry_name);
  LLVMOrcResourceTrackerRef tracker =
      LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(self->linker));
  LLVMOrcExecutorAddress address;
  check_llvm_error(LLVMOrcLLJITAddObjectFileWithRT(self->linker, tracker, object));
  check_llvm_error(LLVMOrcLLJITLookup(self->linker, &address, entry_name));
  check_llvm_error(LLVMOrcResourceTrackerRemove(tracker));
  LLVMOrcReleaseResourceTracker(tracker);
  self->code_layout.entry_offset = address - (uintptr_t)self->buffer;
}
