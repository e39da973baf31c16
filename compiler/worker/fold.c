// Constant folding for instructions without side effects. Only values that determine a branch or an
// address must be folded here; LLVM folds the others. Range analysis folds type and completion
// checks.
#include "compiler/worker/evaluator.h"

// An instruction and its evaluated operands.
typedef struct operation {
  compilation_state *compilation;
  const abstract_state *state;
  const decoded_instruction *instruction;
  const abstract_value *const *operands;
} operation;

static range get_operand_range(const operation *self, uint32_t index) {
  return get_range(self->state->constraints, self->operands[index]);
}

static bool is_singleton(range bounds) {
  return bounds.low == bounds.high;
}

static const abstract_value *make_constant_result(const operation *self, uint64_t bits) {
  return constant_new(self->compilation->arena, self->instruction->type, bits);
}

static abstract_value *emit_residual_instruction(const operation *self) {
  LLVMValueRef copy =
      emit_instruction_copy(self->compilation, self->state, self->instruction, self->operands);
  abstract_value *result = dynamic_value_new(self->compilation->arena, copy);
  result->opcode = self->instruction->opcode;
  for (uint32_t i = 0; i < self->instruction->operand_count && i < 3; i++) {
    result->parts[i] = self->operands[i];
  }
  return result;
}

static const abstract_value *make_bounded_result(const operation *self, range bounds) {
  if (is_singleton(bounds)) return make_constant_result(self, bounds.low);
  abstract_value *result = emit_residual_instruction(self);
  result->range = bounds;
  return result;
}

// Integer arithmetic

// Computes `result` for constant operands. Returns false if the operation must execute at run time.
static bool compute_binary_operation(LLVMOpcode opcode, uint64_t a, uint64_t b, uint8_t width,
                                     uint64_t *result) {
  int64_t signed_a = sign_extend_bits(a, width), signed_b = sign_extend_bits(b, width);
  switch (opcode) {
  case LLVMAdd: *result = a + b; return true;
  case LLVMSub: *result = a - b; return true;
  case LLVMMul: *result = a * b; return true;
  case LLVMAnd: *result = a & b; return true;
  case LLVMOr: *result = a | b; return true;
  case LLVMXor: *result = a ^ b; return true;
  case LLVMShl: *result = a << (b % 64); return true;
  case LLVMLShr: *result = a >> (b % 64); return true;
  case LLVMAShr: *result = (uint64_t)(signed_a >> (b % 64)); return true;
  case LLVMUDiv: *result = b ? a / b : 0; return b != 0;
  case LLVMURem: *result = b ? a % b : 0; return b != 0;
  case LLVMSDiv: *result = signed_b > 0 ? (uint64_t)(signed_a / signed_b) : 0; return signed_b > 0;
  case LLVMSRem: *result = signed_b > 0 ? (uint64_t)(signed_a % signed_b) : 0; return signed_b > 0;
  default: return false;
  }
}

// Returns a mask of the bits that may vary within `bounds`: the highest differing bit and all lower
// bits.
static uint64_t get_varying_bits(range bounds) {
  return is_singleton(bounds) ? 0 : UINT64_MAX >> __builtin_clzll(bounds.low ^ bounds.high);
}

static range compute_result_range(LLVMOpcode opcode, range a, range b, uint64_t max_value) {
  uint64_t set_a = a.low & ~get_varying_bits(a), possible_a = a.low | get_varying_bits(a);
  uint64_t set_b = b.low & ~get_varying_bits(b), possible_b = b.low | get_varying_bits(b);
  switch (opcode) {
  case LLVMAnd: return (range){set_a & set_b, possible_a & possible_b};
  case LLVMOr: return (range){set_a | set_b, possible_a | possible_b};
  case LLVMLShr:
    if (b.high < 64) return (range){a.low >> b.high, a.high >> b.low};
    break;
  case LLVMAdd:
    if (a.high <= max_value - b.high) return (range){a.low + b.low, a.high + b.high};
    break;
  default: break;
  }
  return (range){0, max_value};
}

// Returns whether `x opcode y` equals `x` for every `x` in `operand_range` and `y` in `other`.
static bool is_identity(LLVMOpcode opcode, range operand_range, range other) {
  if (!is_singleton(other)) return false;
  if (opcode == LLVMAnd)
    return ((operand_range.low | get_varying_bits(operand_range)) & ~other.low) == 0;
  return other.low == 0 && (opcode == LLVMOr || opcode == LLVMAdd || opcode == LLVMXor);
}

static const abstract_value *fold_binary_operation(const operation *self) {
  LLVMOpcode opcode = self->instruction->opcode;
  uint8_t width = self->operands[0]->width;
  if (width == 0) return emit_residual_instruction(self);
  range a = get_operand_range(self, 0), b = get_operand_range(self, 1);
  uint64_t bits;
  if (is_singleton(a) && is_singleton(b) &&
      compute_binary_operation(opcode, a.low, b.low, width, &bits)) {
    return make_constant_result(self, bits);
  }
  if (is_identity(opcode, a, b)) return self->operands[0];
  if (is_identity(opcode, b, a)) return self->operands[1];
  return make_bounded_result(self, compute_result_range(opcode, a, b, get_max_unsigned(width)));
}

static const abstract_value *fold_integer_cast(const operation *self) {
  const abstract_value *source = self->operands[0];
  unsigned width = source->width ? LLVMGetIntTypeWidth(self->instruction->type) : 0;
  if (width == 0 || width > 64) return emit_residual_instruction(self);
  range bounds = get_operand_range(self, 0);
  bool is_signed = self->instruction->opcode == LLVMSExt;
  if (is_singleton(bounds)) {
    return make_constant_result(
        self, is_signed ? (uint64_t)sign_extend_bits(bounds.low, source->width) : bounds.low);
  }
  if (bounds.high >
      (is_signed ? get_max_unsigned(source->width) / 2 : get_max_unsigned((uint8_t)width))) {
    return emit_residual_instruction(self);
  }
  const abstract_value *canonical = get_canonical_value(source);
  if (canonical->type == self->instruction->type) return canonical;
  abstract_value *result = emit_residual_instruction(self);
  result->range = bounds;
  result->canonical = canonical;
  return result;
}

// Comparisons

constexpr range ALWAYS_FALSE = {0, 0};
constexpr range ALWAYS_TRUE = {1, 1};
constexpr range TRUE_OR_FALSE = {0, 1};

// Biases a signed range so that unsigned comparison yields the signed order.
static range bias_signed_range(range bounds, uint8_t width) {
  uint64_t sign = UINT64_C(1) << (width - 1);
  if ((bounds.low ^ bounds.high) & sign) return (range){0, get_max_unsigned(width)};
  return (range){bounds.low ^ sign, bounds.high ^ sign};
}

static range negate_range(range truth) {
  return (range){!truth.high, !truth.low};
}

static range compare_ranges(LLVMIntPredicate predicate, range a, range b, uint8_t width) {
  switch (predicate) {
  case LLVMIntEQ:
    if (a.high < b.low || b.high < a.low) return ALWAYS_FALSE;
    return is_singleton(a) && is_singleton(b) ? ALWAYS_TRUE : TRUE_OR_FALSE;
  case LLVMIntNE: return negate_range(compare_ranges(LLVMIntEQ, a, b, width));
  case LLVMIntULT: return (range){a.high < b.low, a.low < b.high};
  case LLVMIntUGT: return compare_ranges(LLVMIntULT, b, a, width);
  case LLVMIntUGE: return negate_range(compare_ranges(LLVMIntULT, a, b, width));
  case LLVMIntULE: return negate_range(compare_ranges(LLVMIntULT, b, a, width));
  default:
    return compare_ranges(predicate - (LLVMIntSGT - LLVMIntUGT), bias_signed_range(a, width),
                          bias_signed_range(b, width), width);
  }
}

static const abstract_value *emit_negation(const operation *self, const abstract_value *condition) {
  compilation_state *compilation = self->compilation;
  LLVMValueRef emitted =
      LLVMBuildNot(position_builder(compilation, self->state), condition->emitted, "");
  abstract_value *result = dynamic_value_new(compilation->arena, emitted);
  result->opcode = LLVMXor;
  result->parts[0] = condition;
  result->parts[1] = make_constant_result(self, 1);
  return result;
}

// Simplifies a comparison of a widened boolean, or of a select between constants, to the original
// condition or its negation. Returns nullptr if the pattern does not match.
static const abstract_value *recover_condition(const operation *self, LLVMIntPredicate predicate) {
  const abstract_value *tested = self->operands[0];
  const abstract_value *condition = get_canonical_value(tested);
  range if_true = ALWAYS_TRUE, if_false = ALWAYS_FALSE;
  if (condition->opcode == LLVMSelect && condition->width > 1) {
    if_true = condition->parts[1]->range;
    if_false = condition->parts[2]->range;
    condition = condition->parts[0];
  }
  if (condition->width != 1) return nullptr;
  if_true = compare_ranges(predicate, if_true, get_operand_range(self, 1), tested->width);
  if_false = compare_ranges(predicate, if_false, get_operand_range(self, 1), tested->width);
  if (!is_singleton(if_true) || !is_singleton(if_false)) return nullptr;
  if (if_true.low == if_false.low) return make_constant_result(self, if_true.low);
  return if_true.low ? condition : emit_negation(self, condition);
}

static const abstract_value *fold_comparison(const operation *self) {
  const abstract_value *left = self->operands[0], *right = self->operands[1];
  if (left->width == 0) return emit_residual_instruction(self);
  LLVMIntPredicate predicate = LLVMGetICmpPredicate(self->instruction->original);
  range truth = compare_ranges(predicate, get_operand_range(self, 0), get_operand_range(self, 1),
                               left->width);
  if (is_same_value(left, right)) {
    truth = compare_ranges(predicate, ALWAYS_FALSE, ALWAYS_FALSE, left->width);
  } else if (left->kind != CONSTANT &&
             is_same_value(get_base_pointer(left), get_base_pointer(right)) &&
             (predicate == LLVMIntEQ || predicate == LLVMIntNE)) {
    truth = compare_ranges(predicate, ALWAYS_FALSE, ALWAYS_TRUE, left->width);
  }
  if (is_singleton(truth)) return make_constant_result(self, truth.low);

  const abstract_value *condition = recover_condition(self, predicate);
  if (condition) return condition;
  abstract_value *result = emit_residual_instruction(self);
  result->predicate = predicate;
  return result;
}

// Selects, addresses and aggregates

static const abstract_value *fold_select(const operation *self, const abstract_value *if_true,
                                         const abstract_value *if_false) {
  compilation_state *compilation = self->compilation;
  const abstract_value *condition = self->operands[0];
  if (is_same_value(if_true, if_false)) return if_true;
  if (if_true->kind == PAIR) {
    const abstract_value *first = fold_select(self, if_true->parts[0], if_false->parts[0]);
    const abstract_value *second = fold_select(self, if_true->parts[1], if_false->parts[1]);
    return pair_value_new(compilation->arena, if_true->type, first, second);
  }
  if (if_true->width == 1 && if_true->range.low == 1 && if_false->range.high == 0) return condition;

  LLVMValueRef first = emit_value(compilation, self->state, if_true);
  LLVMValueRef second = emit_value(compilation, self->state, if_false);
  LLVMBuilderRef builder = position_builder(compilation, self->state);
  abstract_value *result = dynamic_value_new(
      compilation->arena, LLVMBuildSelect(builder, condition->emitted, first, second, ""));
  result->opcode = LLVMSelect;
  result->parts[0] = condition;
  result->parts[1] = if_true;
  result->parts[2] = if_false;
  result->range = merge_ranges(get_range(self->state->constraints, if_true),
                               get_range(self->state->constraints, if_false));
  if (may_point_into_frames(if_true) || may_point_into_frames(if_false)) {
    result->space = IN_UNKNOWN_SPACE;
  }
  return result;
}

static const abstract_value *fold_address(const operation *self) {
  const decoded_instruction *instruction = self->instruction;
  uint64_t offset = (uint64_t)instruction->offset;
  for (uint32_t i = 1; i < instruction->operand_count; i++) {
    const abstract_value *index = self->operands[i];
    if (index->kind != CONSTANT) {
      abstract_value *result = emit_residual_instruction(self);
      if (may_point_into_frames(self->operands[0])) result->space = IN_UNKNOWN_SPACE;
      return result;
    }
    offset += (uint64_t)instruction->strides[i] *
              (uint64_t)sign_extend_bits(index->range.low, index->width);
  }
  return offset_pointer_new(self->compilation->arena, self->operands[0], (int64_t)offset);
}

static const abstract_value *fold_aggregate_access(const operation *self) {
  const abstract_value *aggregate = self->operands[0];
  LLVMValueRef original = self->instruction->original;
  if (aggregate->kind != PAIR || LLVMGetNumIndices(original) != 1) return nullptr;
  unsigned index = LLVMGetIndices(original)[0];
  if (self->instruction->opcode == LLVMExtractValue) return aggregate->parts[index];
  const abstract_value *part = self->operands[1];
  return pair_value_new(self->compilation->arena, aggregate->type,
                        index == 0 ? part : aggregate->parts[0],
                        index == 1 ? part : aggregate->parts[1]);
}

static const abstract_value *fold_operation(const operation *self) {
  const abstract_value *first = self->operands[0];
  switch (self->instruction->opcode) {
  case LLVMAdd:
  case LLVMSub:
  case LLVMMul:
  case LLVMUDiv:
  case LLVMSDiv:
  case LLVMURem:
  case LLVMSRem:
  case LLVMShl:
  case LLVMLShr:
  case LLVMAShr:
  case LLVMAnd:
  case LLVMOr:
  case LLVMXor: return fold_binary_operation(self);
  case LLVMTrunc:
  case LLVMZExt:
  case LLVMSExt: return fold_integer_cast(self);
  case LLVMSIToFP:
  case LLVMFNeg:
  case LLVMFAdd:
  case LLVMFSub:
  case LLVMFMul:
  case LLVMFDiv:
  case LLVMFRem:
    return evaluate_float_operation(self->compilation, self->state, self->instruction,
                                    self->operands);
  case LLVMICmp: return fold_comparison(self);
  case LLVMGetElementPtr: return fold_address(self);
  case LLVMExtractValue:
  case LLVMInsertValue: return fold_aggregate_access(self);
  case LLVMFreeze: return first->kind == CONSTANT ? first : nullptr;
  case LLVMSelect:
    if (first->kind == CONSTANT) return self->operands[first->range.low ? 1 : 2];
    return first->width == 1 ? fold_select(self, self->operands[1], self->operands[2]) : nullptr;
  case LLVMBitCast:
  case LLVMPtrToInt:
  case LLVMIntToPtr: {
    compilation_state *compilation = self->compilation;
    LLVMTypeRef type = self->instruction->type;
    bool is_word = LLVMSizeOfTypeInBits(compilation->modules->layout, type) == 64 &&
                   LLVMGetTypeKind(type) != LLVMVectorTypeKind && first->width == 64;
    return is_word ? emit_conversion(compilation, self->state, first, type) : nullptr;
  }
  default: return nullptr;
  }
}

const abstract_value *evaluate_operation(compilation_state *self, const abstract_state *state,
                                         const decoded_instruction *instruction,
                                         const abstract_value *const *operands) {
  const abstract_value *folded = fold_operation(&(operation){self, state, instruction, operands});
  return folded ? folded
                : wrap_emitted_value(self, state,
                                     emit_instruction_copy(self, state, instruction, operands));
}
