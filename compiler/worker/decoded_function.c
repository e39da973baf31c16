#include "compiler/worker/decoded_function.h"
#include <string.h>
#include <uthash.h>

// Maps an LLVM argument, instruction or basic block to its decoded form.
typedef struct value_mapping {
  LLVMValueRef key;
  uint32_t index;
  decoded_instruction *instruction;
  decoded_block *first, *last;
  UT_hash_handle hh;
} value_mapping;

typedef struct decoder {
  bitcode_modules *modules;
  memory_arena *arena;
  decoded_function *function;
  value_mapping *mappings;
  bool is_unsupported;
} decoder;

static value_mapping *add_mapping(decoder *self, LLVMValueRef key) {
  value_mapping *mapping = ARENA_NEW(self->arena, value_mapping);
  mapping->key = key;
  HASH_ADD_PTR(self->mappings, key, mapping);
  return mapping;
}

static value_mapping *find_mapping(const decoder *self, LLVMValueRef key) {
  value_mapping *found;
  HASH_FIND_PTR(self->mappings, &key, found);
  return found;
}

static const char *get_value_name(LLVMValueRef llvm_value) {
  size_t length;
  return LLVMGetValueName2(llvm_value, &length);
}

static bool starts_with(const char *string, const char *prefix) {
  return strncmp(string, prefix, strlen(prefix)) == 0;
}

// Call classification

static LLVMAttributeRef find_call_attribute(LLVMValueRef call, LLVMAttributeIndex index,
                                            const char *name) {
  unsigned kind = get_attribute_kind(name);
  LLVMAttributeRef found = LLVMGetCallSiteEnumAttribute(call, index, kind);
  LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(call));
  return found || !callee ? found : LLVMGetEnumAttributeAtIndex(callee, index, kind);
}

static bool has_no_visible_effects(LLVMValueRef call) {
  LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(call));
  return callee && LLVMGetStringAttributeAtIndex(callee, (unsigned)LLVMAttributeFunctionIndex,
                                                 NO_VISIBLE_EFFECTS, sizeof NO_VISIBLE_EFFECTS - 1);
}

static call_kind classify_call(LLVMValueRef call) {
#define DEFINE_INTRINSIC_NAME(name, symbol) {symbol, CALL_##name},
  static const struct {
    const char *name;
    call_kind kind;
  } intrinsics[] = {FOR_EACH_INTRINSIC(DEFINE_INTRINSIC_NAME)};

  const char *name = get_value_name(LLVMGetCalledValue(call));
  for (size_t i = 0; i < sizeof intrinsics / sizeof intrinsics[0]; i++) {
    if (strcmp(name, intrinsics[i].name) == 0) return intrinsics[i].kind;
  }
  if (starts_with(name, "llvm.lifetime.end")) return CALL_LIFETIME_END;
  if (starts_with(name, "llvm.lifetime.") || starts_with(name, "llvm.assume") ||
      starts_with(name, "llvm.experimental.noalias.")) {
    return CALL_HINT;
  }
  if (starts_with(name, "llvm.mem")) return CALL_MEMORY;
  if (find_call_attribute(call, LLVMAttributeReturnIndex, "noalias") &&
      find_call_attribute(call, LLVMAttributeReturnIndex, "align")) {
    return CALL_ALLOCATOR;
  }
  if (has_no_visible_effects(call)) return CALL_NO_VISIBLE_EFFECTS;
  LLVMAttributeRef memory =
      find_call_attribute(call, (unsigned)LLVMAttributeFunctionIndex, "memory");
  return memory && !(LLVMGetEnumAttributeValue(memory) & MEMORY_WRITE_ANY) ? CALL_PURE
                                                                           : CALL_ORDINARY;
}

static bool should_start_block(LLVMValueRef original) {
  if (!LLVMIsACallInst(original)) return false;
  call_kind kind = classify_call(original);
  return kind == CALL_ORDINARY || kind == CALL_EXECUTE || kind == CALL_IS_LEAVING ||
         kind == CALL_OPEN_FRAME; // a separate block ensures that the call is evaluated once
}

// Operand decoding

// Returns the constant offset of the getelementptr `gep`, and stores the stride of each variable
// index in `strides`.
static int64_t decode_gep_offsets(const decoder *self, LLVMValueRef gep, int64_t *strides) {
  LLVMTargetDataRef layout = self->modules->layout;
  LLVMTypeRef type = LLVMGetGEPSourceElementType(gep);
  int64_t offset = 0;
  for (unsigned i = 1; i < (unsigned)LLVMGetNumOperands(gep); i++) {
    LLVMValueRef index = LLVMGetOperand(gep, i);
    if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind) {
      unsigned field = (unsigned)LLVMConstIntGetZExtValue(index);
      offset += (int64_t)LLVMOffsetOfElement(layout, type, field);
      type = LLVMStructGetTypeAtIndex(type, field);
      continue;
    }
    if (i > 1) type = LLVMGetElementType(type);
    int64_t size = (int64_t)LLVMABISizeOfType(layout, type);
    if (LLVMIsAConstantInt(index)) {
      offset += size * LLVMConstIntGetSExtValue(index);
    } else if (strides) {
      strides[i] = size;
    }
  }
  return offset;
}

// Returns the abstract value of `constant`, or nullptr if its kind is unsupported.
static const abstract_value *decode_constant(const decoder *self, LLVMValueRef constant) {
  LLVMTypeRef type = LLVMTypeOf(constant);
  const abstract_value *zero = zero_constant_new(self->arena, type);
  if (!zero || LLVMIsUndef(constant) || LLVMIsNull(constant)) return zero;

  if (LLVMIsAGlobalValue(constant)) {
    uint64_t address = modules_get_address(self->modules, constant);
    return address ? constant_new(self->arena, type, address) : nullptr;
  }
  if (LLVMIsAConstantFP(constant)) {
    constant =
        LLVMConstBitCast(constant, LLVMIntTypeInContext(self->modules->context, zero->width));
  }
  if (LLVMIsAConstantInt(constant)) {
    return constant_new(self->arena, type, LLVMConstIntGetZExtValue(constant));
  }

  if (LLVMGetNumOperands(constant) == 0) return nullptr;
  const abstract_value *first = decode_constant(self, LLVMGetOperand(constant, 0));
  if (!first) return nullptr;
  if (zero->kind == PAIR) {
    const abstract_value *second = decode_constant(self, LLVMGetOperand(constant, 1));
    return second ? pair_value_new(self->arena, type, first, second) : nullptr;
  }
  switch (LLVMIsAConstantExpr(constant) ? LLVMGetConstOpcode(constant) : LLVMUnreachable) {
  case LLVMGetElementPtr:
    return offset_pointer_new(self->arena, first, decode_gep_offsets(self, constant, nullptr));
  case LLVMPtrToInt:
  case LLVMIntToPtr: return constant_new(self->arena, type, first->range.low);
  default: return nullptr;
  }
}

static decoded_operand decode_operand(decoder *self, LLVMValueRef original) {
  const value_mapping *mapping = find_mapping(self, original);
  if (mapping) return (decoded_operand){.index = mapping->index};
  const abstract_value *constant =
      LLVMIsAConstant(original) ? decode_constant(self, original) : nullptr;
  if (!constant) self->is_unsupported = true;
  return (decoded_operand){.constant = constant};
}

// Instruction decoding

// Returns whether the alias metadata of `access` permits it to address a slot, frame or thread
// struct.
static bool may_access_frames(const decoder *self, LLVMValueRef access) {
  static const char *const structs[] = {"sonde_slot", "sonde_frame", "sonde_thread",
                                        "sonde__thread"};
  unsigned kind = LLVMGetMDKindIDInContext(self->modules->context, "tbaa", 4);
  LLVMValueRef tag = LLVMGetMetadata(access, kind);
  if (!tag) return LLVMGetOrdering(access) == LLVMAtomicOrderingNotAtomic;

  unsigned length;
  const char *name = LLVMGetMDString(LLVMGetOperand(LLVMGetOperand(tag, 0), 0), &length);
  for (size_t i = 0; name && i < sizeof structs / sizeof structs[0]; i++) {
    if (strlen(structs[i]) == length && memcmp(structs[i], name, length) == 0) return true;
  }
  return false;
}

static void decode_opcode_fields(decoder *self, decoded_instruction *decoded) {
  LLVMValueRef original = decoded->original;
  switch (decoded->opcode) {
  case LLVMLoad:
  case LLVMStore: decoded->may_access_frames = may_access_frames(self, original); break;
  case LLVMGetElementPtr:
    decoded->strides = ARENA_NEW_ARRAY(self->arena, int64_t, decoded->operand_count);
    decoded->offset = decode_gep_offsets(self, original, decoded->strides);
    break;
  case LLVMPHI:
    decoded->sources = ARENA_NEW_ARRAY(self->arena, decoded_block *, decoded->operand_count);
    for (unsigned i = 0; i < decoded->operand_count; i++) {
      LLVMValueRef source = LLVMBasicBlockAsValue(LLVMGetIncomingBlock(original, i));
      decoded->sources[i] = find_mapping(self, source)->last;
    }
    break;
  case LLVMAlloca:
    if (!decoded->operands[0].constant) self->is_unsupported = true;
    break;
  case LLVMCall: decoded->call = classify_call(original); break;
  case LLVMIndirectBr:
  case LLVMCallBr:
  case LLVMInvoke: self->is_unsupported = true; break;
  default: break;
  }
}

static void decode_instruction(decoder *self, decoded_instruction *decoded) {
  LLVMValueRef original = decoded->original;
  decoded->type = LLVMTypeOf(original);
  unsigned count = count_operands(original);
  if (decoded->opcode == LLVMCall) {
    LLVMValueRef callee = LLVMGetCalledValue(original);
    decoded->is_by_name = LLVMIsAInlineAsm(callee) ||
                          (LLVMIsAFunction(callee) && !modules_get_address(self->modules, callee));
    count -= decoded->is_by_name;
  }
  decoded->operands = ARENA_NEW_ARRAY(self->arena, decoded_operand, count);
  for (unsigned i = 0; i < count; i++) {
    LLVMValueRef used = get_operand(original, i);
    if (LLVMValueIsBasicBlock(used)) continue;
    decoded->operands[decoded->operand_count++] = decode_operand(self, used);
  }
  decode_opcode_fields(self, decoded);
}

// Traces the returned sonde_value `original` backward, and sets `is_completion` on the phis and
// selects that compute its type word.
static void mark_completions(const decoder *self, LLVMValueRef original) {
  const value_mapping *mapping = find_mapping(self, original);
  decoded_instruction *decoded = mapping ? mapping->instruction : nullptr;
  if (!decoded || decoded->is_completion) return;
  if (decoded->opcode == LLVMPHI || decoded->opcode == LLVMSelect) {
    decoded->is_completion = true;
    for (unsigned i = decoded->opcode == LLVMSelect; i < decoded->operand_count; i++) {
      mark_completions(self, LLVMGetOperand(original, i));
    }
  } else if (decoded->opcode == LLVMInsertValue) {
    mark_completions(self, LLVMGetOperand(original, LLVMGetIndices(original)[0] == 1));
  } else if (decoded->opcode == LLVMExtractValue && LLVMGetIndices(original)[0] == 1) {
    mark_completions(self, LLVMGetOperand(original, 0));
  }
}

// Block construction

static void allocate_successors(const decoder *self, decoded_block *source, uint32_t count) {
  source->successors = ARENA_NEW_ARRAY(self->arena, decoded_block *, count);
  source->successor_count = count;
}

// Splits `original` into decoded blocks, and assigns a register to each instruction.
static void split_basic_block(decoder *self, LLVMBasicBlockRef original,
                              decoded_instruction *instructions) {
  decoded_function *function = self->function;
  value_mapping *blocks = add_mapping(self, LLVMBasicBlockAsValue(original));
  decoded_block *current = blocks->first = &function->blocks[function->block_count++];
  current->instructions = &instructions[function->register_count];
  for (LLVMValueRef llvm_instruction = LLVMGetFirstInstruction(original); llvm_instruction;
       llvm_instruction = LLVMGetNextInstruction(llvm_instruction)) {
    value_mapping *mapping = add_mapping(self, llvm_instruction);
    mapping->index = function->register_count++;
    mapping->instruction = &instructions[mapping->index];
    *mapping->instruction =
        (decoded_instruction){.original = llvm_instruction,
                              .opcode = LLVMGetInstructionOpcode(llvm_instruction),
                              .result = mapping->index};
    bool follows_call = current->starts_with_call && current->instruction_count == 1;
    if (should_start_block(llvm_instruction) || follows_call) {
      allocate_successors(self, current, 1);
      current = current->successors[0] = &function->blocks[function->block_count++];
      current->instructions = mapping->instruction;
      current->starts_with_call = should_start_block(llvm_instruction);
    }
    current->instruction_count++;
    current->phi_count += LLVMIsAPHINode(llvm_instruction) != nullptr;
  }
  blocks->last = current;
}

static void link_successors(const decoder *self, LLVMBasicBlockRef original) {
  decoded_block *last = find_mapping(self, LLVMBasicBlockAsValue(original))->last;
  LLVMValueRef terminator = LLVMGetBasicBlockTerminator(original);
  allocate_successors(self, last, LLVMGetNumSuccessors(terminator));
  for (unsigned i = 0; i < last->successor_count; i++) {
    LLVMValueRef successor = LLVMBasicBlockAsValue(LLVMGetSuccessor(terminator, i));
    last->successors[i] = find_mapping(self, successor)->first;
  }
  if (LLVMIsAReturnInst(terminator) && is_pair_type(LLVMGetReturnType(self->function->type))) {
    mark_completions(self, LLVMGetOperand(terminator, 0));
  }
}

#define FOR_EACH_BASIC_BLOCK(each, function)                            \
  for (LLVMBasicBlockRef each = LLVMGetFirstBasicBlock(function); each; \
       (each) = LLVMGetNextBasicBlock(each))

// A by-value struct parameter requires a copy, which the evaluator does not emit when it inlines.
static bool has_byval_parameter(LLVMValueRef function) {
  unsigned by_value = get_attribute_kind("byval");
  for (unsigned i = 0; i < LLVMCountParams(function); i++) {
    if (LLVMGetEnumAttributeAtIndex(function, i + 1, by_value)) return true;
  }
  return false;
}

const decoded_function *decode_function(bitcode_modules *modules, LLVMValueRef function) {
  if (LLVMIsFunctionVarArg(LLVMGlobalGetValueType(function)) || has_byval_parameter(function)) {
    return nullptr;
  }
  decoded_function *result = ARENA_NEW(&modules->arena, struct decoded_function);
  decoder self = {.modules = modules, .arena = &modules->arena, .function = result};
  result->name = get_value_name(function);
  result->type = LLVMGlobalGetValueType(function);
  result->argument_count = result->register_count = LLVMCountParams(function);
  for (unsigned i = 0; i < result->argument_count; i++) {
    add_mapping(&self, LLVMGetParam(function, i))->index = i;
  }

  size_t size = result->argument_count;
  FOR_EACH_BASIC_BLOCK(llvm_block, function) {
    for (LLVMValueRef i = LLVMGetFirstInstruction(llvm_block); i; i = LLVMGetNextInstruction(i))
      size++;
  }
  decoded_instruction *instructions = ARENA_NEW_ARRAY(self.arena, decoded_instruction, size);
  result->blocks = ARENA_NEW_ARRAY(self.arena, decoded_block, size);
  FOR_EACH_BASIC_BLOCK(llvm_block, function) split_basic_block(&self, llvm_block, instructions);
  for (size_t i = result->argument_count; i < size; i++) {
    decode_instruction(&self, &instructions[i]);
  }
  FOR_EACH_BASIC_BLOCK(llvm_block, function) link_successors(&self, llvm_block);

  HASH_CLEAR(hh, self.mappings);
  return !self.is_unsupported && analyze_control_flow(self.arena, result) ? result : nullptr;
}
