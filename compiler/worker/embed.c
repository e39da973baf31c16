// sonde-embed NAME OUTPUT INPUT...
//
// The build step that implements sonde_add_nodes. It links the unoptimized bitcode of the INPUT
// node files into one OUTPUT module for clang to compile. That module contains the node code and
// the sonde_module NAME, which holds a bitcode copy for the JIT and the addresses of all referenced
// globals.
#include "compiler/worker/bitcode_modules.h"
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/DebugInfo.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <sonde/array.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The passes that simplify the JIT's bitcode. They shrink the code and preserve its structure.
// Other passes merge the calls of two child nodes, which makes the child non-constant, or duplicate
// a call, which compiles the child twice.
#define SIMPLIFICATION_PASSES                                                  \
  "always-inline,globaldce,function(lower-expect,sroa,early-cse,instsimplify," \
  "simplifycfg,sroa,early-cse,instsimplify,simplifycfg,adce)"

static const LLVMAttributeIndex FUNCTION_INDEX = (LLVMAttributeIndex)LLVMAttributeFunctionIndex;

[[noreturn]] static void exit_with_error(const char *context, const char *message) {
  fprintf(stderr, "sonde-embed: %s: %s\n", context, message);
  exit(EXIT_FAILURE);
}

static bool has_attribute(LLVMValueRef function, const char *name) {
  return LLVMGetEnumAttributeAtIndex(function, FUNCTION_INDEX, get_attribute_kind(name)) != nullptr;
}

static void remove_attribute(LLVMValueRef function, const char *name) {
  LLVMRemoveEnumAttributeAtIndex(function, FUNCTION_INDEX, get_attribute_kind(name));
}

static bool is_intrinsic(LLVMValueRef function) {
  return LLVMGetLinkage(function) == LLVMWeakAnyLinkage;
}

static LLVMModuleRef read_module(LLVMContextRef context, const char *path) {
  LLVMMemoryBufferRef buffer;
  LLVMModuleRef module;
  char *message;
  if (LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &message))
    exit_with_error(path, message);
  if (LLVMParseBitcodeInContext2(context, buffer, &module))
    exit_with_error(path, "not an LLVM bitcode file");
  LLVMDisposeMemoryBuffer(buffer);
  return module;
}

static void run_passes(LLVMModuleRef module, const char *passes) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(module, passes, nullptr, options);
  if (error) exit_with_error(passes, LLVMGetErrorMessage(error));
  LLVMDisposePassBuilderOptions(options);
}

static LLVMValueRef add_constant(LLVMModuleRef module, const char *name, LLVMValueRef contents,
                                 LLVMLinkage linkage) {
  LLVMValueRef global = LLVMAddGlobal(module, LLVMTypeOf(contents), name);
  LLVMSetInitializer(global, contents);
  LLVMSetGlobalConstant(global, true);
  LLVMSetLinkage(global, linkage);
  return global;
}

static bool is_metadata(LLVMValueRef global) {
  const char *section = LLVMGetSection(global);
  return LLVMGetLinkage(global) == LLVMAppendingLinkage ||
         (section && strcmp(section, "llvm.metadata") == 0);
}

// Adds the ADDRESS_TABLE array of the functions and variables of `module`. Taking a function's
// address there also prevents the optimizer from changing the function's signature.
static LLVMValueRef add_address_table(LLVMModuleRef module) {
  SONDE_ARRAY(LLVMValueRef) globals = {};
  bool succeeded = true;
  for (LLVMValueRef global = LLVMGetFirstFunction(module); global;
       global = LLVMGetNextFunction(global)) {
    if (LLVMGetIntrinsicID(global) == 0 && !has_attribute(global, "alwaysinline")) {
      succeeded &= sonde_array_push(&globals, global);
    }
  }
  for (LLVMValueRef global = LLVMGetFirstGlobal(module); global;
       global = LLVMGetNextGlobal(global)) {
    if (!LLVMIsThreadLocal(global) && !is_metadata(global)) {
      succeeded &= sonde_array_push(&globals, global);
    }
  }
  if (!succeeded) exit_with_error(ADDRESS_TABLE, "out of memory listing the globals");
  LLVMValueRef contents = LLVMConstArray2(LLVMPointerTypeInContext(LLVMGetModuleContext(module), 0),
                                          globals.items, globals.count);
  sonde_array_free(&globals);
  return add_constant(module, ADDRESS_TABLE, contents, LLVMExternalLinkage);
}

static void delete_function_body(LLVMValueRef function) {
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
       block = LLVMGetNextBasicBlock(block)) {
    for (LLVMValueRef instruction = LLVMGetLastInstruction(block); instruction;
         instruction = LLVMGetLastInstruction(block)) {
      if (LLVMGetFirstUse(instruction))
        LLVMReplaceAllUsesWith(instruction, LLVMGetPoison(LLVMTypeOf(instruction)));
      LLVMInstructionEraseFromParent(instruction);
    }
  }
  while (LLVMGetFirstBasicBlock(function)) LLVMDeleteBasicBlock(LLVMGetFirstBasicBlock(function));
  LLVMSetLinkage(function, LLVMExternalLinkage);
}

// Replaces each SONDE_NO_VISIBLE_EFFECTS annotation with an attribute on the annotated function.
static void convert_annotations(LLVMModuleRef module) {
  LLVMValueRef table = LLVMGetNamedGlobal(module, "llvm.global.annotations");
  if (!table) return;
  unsigned name_length = sizeof NO_VISIBLE_EFFECTS - 1;
  LLVMAttributeRef attribute = LLVMCreateStringAttribute(LLVMGetModuleContext(module),
                                                         NO_VISIBLE_EFFECTS, name_length, "", 0);
  LLVMValueRef entries = LLVMGetInitializer(table);
  for (unsigned i = 0; i < count_operands(entries); i++) {
    LLVMValueRef entry = LLVMGetOperand(entries, i);
    LLVMValueRef function = LLVMIsAFunction(LLVMGetOperand(entry, 0));
    size_t length;
    const char *name = LLVMGetAsString(LLVMGetInitializer(LLVMGetOperand(entry, 1)), &length);
    if (function && strcmp(name, NO_VISIBLE_EFFECTS) == 0) {
      LLVMAddAttributeAtIndex(function, FUNCTION_INDEX, attribute);
    }
  }
  LLVMDeleteGlobal(table);
}

// Returns the bitcode for the JIT, in which intrinsics and boundaries are declarations.
static LLVMMemoryBufferRef create_compiler_bitcode(LLVMModuleRef module) {
  LLVMModuleRef copy = LLVMCloneModule(module);
  LLVMStripModuleDebugInfo(copy);
  for (LLVMValueRef function = LLVMGetFirstFunction(copy); function;
       function = LLVMGetNextFunction(function)) {
    if (is_intrinsic(function) || has_attribute(function, "noinline"))
      delete_function_body(function);
    remove_attribute(function, "sanitize_address");
    remove_attribute(function, "sanitize_thread");
  }
  run_passes(copy, SIMPLIFICATION_PASSES);
  LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(copy);
  LLVMDisposeModule(copy);
  return bitcode;
}

static void inline_intrinsics(LLVMModuleRef module) {
  LLVMAttributeRef always_inline =
      LLVMCreateEnumAttribute(LLVMGetModuleContext(module), get_attribute_kind("alwaysinline"), 0);
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
       function = LLVMGetNextFunction(function)) {
    if (!is_intrinsic(function)) continue;
    LLVMSetLinkage(function, LLVMInternalLinkage);
    LLVMAddAttributeAtIndex(function, FUNCTION_INDEX, always_inline);
    // The intrinsics' bodies read (immutable) memory, which their `memory` attribute excludes.
    remove_attribute(function, "memory");
  }
  run_passes(module, "always-inline");
}

static void define_module(LLVMModuleRef module, const char *name, LLVMMemoryBufferRef bitcode,
                          LLVMValueRef table) {
  size_t size = LLVMGetBufferSize(bitcode);
  LLVMContextRef context = LLVMGetModuleContext(module);
  LLVMTypeRef size_type = LLVMInt64TypeInContext(context);
  LLVMValueRef bytes = LLVMConstStringInContext2(context, LLVMGetBufferStart(bitcode), size, true);
  LLVMSetLinkage(table, LLVMPrivateLinkage);
  LLVMValueRef fields[] = {
      add_constant(module, "sonde.bitcode", bytes, LLVMPrivateLinkage),
      LLVMConstInt(size_type, size, false),
      table,
      LLVMConstInt(size_type, LLVMGetArrayLength2(LLVMGlobalGetValueType(table)), false),
  };
  add_constant(module, name, LLVMConstStructInContext(context, fields, 4, false),
               LLVMExternalLinkage);
}

int main(int argc, char **argv) {
  if (argc < 4) exit_with_error("usage", "sonde-embed NAME OUTPUT INPUT...");
  const char *name = argv[1], *output = argv[2];
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = read_module(context, argv[3]);
  for (int i = 4; i < argc; i++) {
    if (LLVMLinkModules2(module, read_module(context, argv[i])))
      exit_with_error(argv[i], "cannot be linked");
  }
  if (LLVMGetNamedGlobal(module, name))
    exit_with_error(name, "a node file must not reference the module symbol");

  convert_annotations(module);
  LLVMValueRef table = add_address_table(module);
  LLVMMemoryBufferRef bitcode = create_compiler_bitcode(module);
  inline_intrinsics(module);
  define_module(module, name, bitcode, table);
  if (LLVMWriteBitcodeToFile(module, output) != 0) exit_with_error(output, "cannot be written");
  _Exit(EXIT_SUCCESS); // skip LLVM's static destructors
}
