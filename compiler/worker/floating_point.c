// Folds and emits floating-point arithmetic so that a NaN result has the same bits as in the
// interpreter, because a guest program can print its sign.
//
// LLVM treats that sign as unspecified. It folds 0/0 to a NaN other than the hardware's, rewrites
// `x * -1` as `-x`, moves negations across operators, and swaps the operands of `+` and `*`, which
// selects the NaN that propagates if both are NaN. This file hides such operations from LLVM with
// inline assembly and `llvm.arithmetic.fence`.
#include "compiler/worker/backend.h"
#include "compiler/worker/evaluator.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

static bool is_double(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMDoubleTypeKind;
}

static double constant_to_double(const abstract_value *constant) {
  double result;
  memcpy(&result, &constant->range.low, sizeof result);
  return result;
}

// Computes an operation on constants with the hardware's arithmetic. `right` equals `left` for a
// unary operation.
static double compute_operation(LLVMOpcode opcode, const abstract_value *left,
                                const abstract_value *right) {
  if (opcode == LLVMSIToFP) return (double)sign_extend_bits(left->range.low, left->width);
  double x = constant_to_double(left), y = constant_to_double(right);
  if (isnan(x)) y = x; // the left NaN propagates, even if the C compiler swaps the operands
  switch (opcode) {
  case LLVMFNeg: return -x;
  case LLVMFAdd: return x + y;
  case LLVMFSub: return x - y;
  case LLVMFMul: return x * y;
  case LLVMFDiv: return x / y;
  default: return fmod(x, y);
  }
}

// Returns whether `operand` is a constant with which the binary `opcode` creates no NaN, and which
// LLVM cannot rewrite as a negation or a copy. LLVM may then optimize the operation, for example
// by replacing `x / 2` with `x * 0.5`.
static bool is_safe_constant(LLVMOpcode opcode, const abstract_value *operand) {
  if (operand->kind != CONSTANT || opcode == LLVMFRem) return false;
  double magnitude = fabs(constant_to_double(operand));
  return isnormal(magnitude) && (magnitude != 1 || opcode == LLVMFAdd || opcode == LLVMFSub);
}

// Returns a copy of `input` that LLVM can neither fold nor combine with the instruction that
// computes `input`.
static const abstract_value *emit_fence(compilation_state *self, const abstract_state *state,
                                        const abstract_value *input) {
  static const char name[] = "llvm.arithmetic.fence";
  LLVMTypeRef type = input->type;
  LLVMValueRef fence = LLVMGetIntrinsicDeclaration(
      self->module, LLVMLookupIntrinsicID(name, sizeof name - 1), &type, 1);
  LLVMValueRef argument = emit_value(self, state, input);
  return dynamic_value_new(self->arena,
                           LLVMBuildCall2(position_builder(self, state),
                                          LLVMGlobalGetValueType(fence), fence, &argument, 1, ""));
}

// Returns the target's mnemonic for `opcode` on doubles, or nullptr if it has none.
static const char *get_mnemonic([[maybe_unused]] LLVMOpcode opcode) {
#ifdef __x86_64__
  if (opcode == LLVMFAdd) return "addsd";
  if (opcode == LLVMFSub) return "subsd";
  if (opcode == LLVMFMul) return "mulsd";
  if (opcode == LLVMFDiv) return "divsd";
#endif
  return nullptr;
}

// Emits the binary instruction `mnemonic` as inline assembly. A fence is not sufficient, because
// the register allocator and the instruction encoder also swap operands.
static const abstract_value *emit_machine_instruction(compilation_state *self,
                                                      const abstract_state *state,
                                                      const char *mnemonic,
                                                      const abstract_value *const *operands) {
  bool has_avx = is_x86_64_v3_target();
  const char *constraints = has_avx ? "=x,x,x" : "=x,0,x";
  char text[32];
  (void)snprintf(text, sizeof text, has_avx ? "v%s $2, $1, $0" : "%s $2, $0", mnemonic);
  LLVMTypeRef parameters[] = {operands[0]->type, operands[1]->type};
  LLVMTypeRef type = LLVMFunctionType(parameters[0], parameters, 2, false);
  LLVMValueRef assembly =
      LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), false, false,
                       LLVMInlineAsmDialectATT, false);
  LLVMValueRef arguments[] = {emit_value(self, state, operands[0]),
                              emit_value(self, state, operands[1])};
  LLVMValueRef call =
      LLVMBuildCall2(position_builder(self, state), type, assembly, arguments, 2, "");
  add_call_attribute(self, call, "memory", 0);
  add_call_attribute(self, call, "nounwind", 0);
  add_call_attribute(self, call, "willreturn", 0);
  return dynamic_value_new(self->arena, call);
}

const abstract_value *evaluate_float_operation(compilation_state *self, const abstract_state *state,
                                               const decoded_instruction *instruction,
                                               const abstract_value *const *operands) {
  if (!is_double(instruction->type)) return nullptr;
  LLVMOpcode opcode = instruction->opcode;
  const abstract_value *left = operands[0], *right = operands[instruction->operand_count - 1];
  if (left->kind == CONSTANT && right->kind == CONSTANT) {
    double result = compute_operation(opcode, left, right);
    uint64_t bits;
    memcpy(&bits, &result, sizeof bits);
    return constant_new(self->arena, instruction->type, bits);
  }
  if (opcode == LLVMSIToFP || is_safe_constant(opcode, left) || is_safe_constant(opcode, right))
    return nullptr;

  const char *mnemonic = get_mnemonic(opcode);
  if (mnemonic) return emit_machine_instruction(self, state, mnemonic, operands);
  const abstract_value *fenced[2] = {};
  for (uint32_t i = 0; i < instruction->operand_count && i < 2; i++) {
    fenced[i] = emit_fence(self, state, operands[i]);
  }
  LLVMValueRef result = emit_instruction_copy(self, state, instruction, fenced);
  return emit_fence(self, state, dynamic_value_new(self->arena, result));
}

void fence_float_arguments(compilation_state *self, const abstract_state *state,
                           const decoded_instruction *call, const abstract_value **operands) {
  for (uint32_t i = 0; i < call->operand_count; i++) {
    if (!is_double(operands[i]->type)) continue;
    double constant = operands[i]->kind == CONSTANT ? constant_to_double(operands[i]) : NAN;
    if (constant <= 0 || !isfinite(constant)) operands[i] = emit_fence(self, state, operands[i]);
  }
}
