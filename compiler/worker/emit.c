// Emits the residual program as LLVM IR.
#include "compiler/worker/evaluator.h"
#include <string.h>

LLVMBuilderRef position_builder(compilation_state *self, const abstract_state *state) {
  self->size++;
  LLVMPositionBuilderAtEnd(self->builder, state->insert_block);
  return self->builder;
}

LLVMBasicBlockRef append_block(const compilation_state *self) {
  return LLVMAppendBasicBlockInContext(self->context, self->function, "");
}

static LLVMValueRef emit_constant(const compilation_state *self, const abstract_value *constant) {
  LLVMTypeRef integer = LLVMIntTypeInContext(self->context, constant->width);
  LLVMValueRef bits = LLVMConstInt(integer, constant->range.low, false);
  if (constant->type == self->pointer_type) return LLVMConstIntToPtr(bits, self->pointer_type);
  return LLVMConstBitCast(bits, constant->type);
}

LLVMValueRef emit_value(compilation_state *self, const abstract_state *state,
                        const abstract_value *value) {
  switch (value->kind) {
  case CONSTANT: return emit_constant(self, value);
  case DYNAMIC: return value->emitted;
  case OFFSET: {
    LLVMValueRef offset = LLVMConstInt(self->word_type, (uint64_t)value->offset, true);
    return LLVMBuildGEP2(position_builder(self, state), self->byte_type, value->parts[0]->emitted,
                         &offset, 1, "");
  }
  case PAIR: break;
  }
  LLVMValueRef pair = LLVMGetPoison(value->type);
  for (unsigned i = 0; i < 2; i++) {
    LLVMValueRef part = emit_value(self, state, value->parts[i]);
    pair = LLVMBuildInsertValue(position_builder(self, state), pair, part, i, "");
  }
  return pair;
}

static void remove_metadata(const compilation_state *self, LLVMValueRef emitted, const char *name) {
  unsigned kind = LLVMGetMDKindIDInContext(self->context, name, (unsigned)strlen(name));
  LLVMSetMetadata(emitted, kind, nullptr);
}

static LLVMValueRef declare_function(const compilation_state *self, LLVMValueRef function) {
  size_t length;
  const char *name = LLVMGetValueName2(function, &length);
  LLVMValueRef declared = LLVMGetNamedFunction(self->module, name);
  return declared ? declared
                  : LLVMAddFunction(self->module, name, LLVMGlobalGetValueType(function));
}

LLVMValueRef emit_instruction_copy(compilation_state *self, const abstract_state *state,
                                   const decoded_instruction *instruction,
                                   const abstract_value *const *operands) {
  LLVMValueRef copy = LLVMInstructionClone(instruction->original);
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    LLVMSetOperand(copy, i, emit_value(self, state, operands[i]));
  }
  if (instruction->is_by_name && LLVMIsAFunction(LLVMGetCalledValue(copy))) {
    LLVMSetOperand(copy, instruction->operand_count,
                   declare_function(self, LLVMGetCalledValue(copy)));
  }
  LLVMInsertIntoBuilder(position_builder(self, state), copy);

  // Tail call markers and alias scopes are valid within one activation, not across inlined copies.
  if (instruction->opcode == LLVMCall) LLVMSetTailCall(copy, false);
  if (LLVMHasMetadata(copy)) {
    remove_metadata(self, copy, "noalias");
    remove_metadata(self, copy, "alias.scope");
  }
  return copy;
}

const abstract_value *wrap_emitted_value(compilation_state *self, const abstract_state *state,
                                         LLVMValueRef emitted) {
  LLVMTypeRef type = LLVMTypeOf(emitted);
  if (!is_pair_type(type)) return dynamic_value_new(self->arena, emitted);
  const abstract_value *parts[2];
  for (unsigned i = 0; i < 2; i++) {
    parts[i] = wrap_emitted_value(
        self, state, LLVMBuildExtractValue(position_builder(self, state), emitted, i, ""));
  }
  return pair_value_new(self->arena, type, parts[0], parts[1]);
}

static LLVMOpcode get_cast_opcode(const compilation_state *self, LLVMTypeRef source_type,
                                  LLVMTypeRef target_type) {
  if (source_type == self->pointer_type) return LLVMPtrToInt;
  return target_type == self->pointer_type ? LLVMIntToPtr : LLVMBitCast;
}

// Reinterprets `input` as `type`, which has the same width. Conversions to and from 64-bit integers
// are frequent, so the result records `input` in `parts[0]`, and the inverse conversion emits no
// instruction.
const abstract_value *emit_conversion(compilation_state *self, const abstract_state *state,
                                      const abstract_value *input, LLVMTypeRef type) {
  if (input->type == type) return input;
  if (input->kind == CONSTANT) return constant_new(self->arena, type, input->range.low);
  if (input->opcode == LLVMBitCast && input->parts[0]->type == type) return input->parts[0];
  bool has_pointer = input->type == self->pointer_type || type == self->pointer_type;
  if (has_pointer && input->type != self->word_type && type != self->word_type) {
    return emit_conversion(self, state, emit_conversion(self, state, input, self->word_type), type);
  }

  LLVMValueRef source = emit_value(self, state, input);
  LLVMOpcode opcode = get_cast_opcode(self, input->type, type);
  abstract_value *converted = dynamic_value_new(
      self->arena, LLVMBuildCast(position_builder(self, state), opcode, source, type, ""));
  converted->opcode = LLVMBitCast;
  converted->parts[0] = input;
  return converted;
}

abstract_state *copy_state(compilation_state *self, const abstract_state *original) {
  abstract_state *copy = arena_copy(self->arena, original, sizeof *original);
  copy->next = nullptr;
  copy->entries =
      arena_copy(self->arena, original->entries, original->entry_count * sizeof(memory_entry));
  copy->entry_capacity = copy->entry_count;
  return copy;
}

abstract_state *fork_state(compilation_state *self, abstract_state *state,
                           const abstract_value *condition, LLVMValueRef weights) {
  abstract_state *false_state = copy_state(self, state);
  LLVMBasicBlockRef if_true = append_block(self);
  false_state->insert_block = append_block(self);
  LLVMValueRef branch = LLVMBuildCondBr(position_builder(self, state), condition->emitted, if_true,
                                        false_state->insert_block);
  if (weights && LLVMHasMetadata(weights)) {
    unsigned profile = LLVMGetMDKindIDInContext(self->context, "prof", 4);
    LLVMSetMetadata(branch, profile, LLVMGetMetadata(weights, profile));
  }
  state->insert_block = if_true;
  state->constraints = assume_condition(self->arena, state->constraints, condition, true);
  false_state->constraints =
      assume_condition(self->arena, false_state->constraints, condition, false);
  return false_state;
}

void mark_last_fork_likely(const compilation_state *self, const abstract_state *taken) {
  LLVMContextRef context = self->context;
  LLVMTypeRef weight_type = LLVMInt32TypeInContext(context);
  LLVMMetadataRef weights[] = {LLVMMDStringInContext2(context, "branch_weights", 14),
                               LLVMValueAsMetadata(LLVMConstInt(weight_type, 2000, false)),
                               LLVMValueAsMetadata(LLVMConstInt(weight_type, 1, false))};
  LLVMValueRef branch = LLVMGetUser(LLVMGetFirstUse(LLVMBasicBlockAsValue(taken->insert_block)));
  LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(context, "prof", 4),
                  LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, weights, 3)));
}

void add_call_attribute(const compilation_state *self, LLVMValueRef call, const char *name,
                        uint64_t argument) {
  unsigned kind = get_attribute_kind(name);
  LLVMAddCallSiteAttribute(call, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                           LLVMCreateEnumAttribute(self->context, kind, argument));
}
