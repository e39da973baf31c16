#include "compiler/worker/value.h"

static uint8_t get_type_width(LLVMTypeRef type) {
  switch (LLVMGetTypeKind(type)) {
  case LLVMIntegerTypeKind: {
    unsigned width = LLVMGetIntTypeWidth(type);
    return width <= 64 ? (uint8_t)width : 0;
  }
  case LLVMFloatTypeKind: return 32;
  case LLVMDoubleTypeKind:
  case LLVMPointerTypeKind: return 64;
  default: return 0;
  }
}

static abstract_value *value_new(memory_arena *arena, value_kind kind, LLVMTypeRef type) {
  abstract_value *self = ARENA_NEW(arena, abstract_value);
  self->kind = kind;
  self->type = type;
  self->width = get_type_width(type);
  self->range.high = get_max_unsigned(self->width);
  return self;
}

const abstract_value *constant_new(memory_arena *arena, LLVMTypeRef type, uint64_t bits) {
  abstract_value *self = value_new(arena, CONSTANT, type);
  self->range.low = self->range.high &= bits;
  return self;
}

const abstract_value *zero_constant_new(memory_arena *arena, LLVMTypeRef type) {
  if (!is_pair_type(type)) return get_type_width(type) ? constant_new(arena, type, 0) : nullptr;
  const abstract_value *first = zero_constant_new(arena, LLVMStructGetTypeAtIndex(type, 0));
  const abstract_value *second = zero_constant_new(arena, LLVMStructGetTypeAtIndex(type, 1));
  return first && second ? pair_value_new(arena, type, first, second) : nullptr;
}

abstract_value *dynamic_value_new(memory_arena *arena, LLVMValueRef emitted) {
  abstract_value *self = value_new(arena, DYNAMIC, LLVMTypeOf(emitted));
  self->emitted = emitted;
  return self;
}

const abstract_value *offset_pointer_new(memory_arena *arena, const abstract_value *pointer,
                                         int64_t offset) {
  if (offset == 0) return pointer;
  if (pointer->kind == CONSTANT) {
    return constant_new(arena, pointer->type, pointer->range.low + (uint64_t)offset);
  }
  offset = (int64_t)((uint64_t)offset + (uint64_t)pointer->offset);
  if (offset == 0) return get_base_pointer(pointer);
  abstract_value *self = value_new(arena, OFFSET, pointer->type);
  self->parts[0] = get_base_pointer(pointer);
  self->offset = offset;
  return self;
}

const abstract_value *pair_value_new(memory_arena *arena, LLVMTypeRef type,
                                     const abstract_value *first, const abstract_value *second) {
  abstract_value *self = value_new(arena, PAIR, type);
  self->parts[0] = first;
  self->parts[1] = second;
  return self;
}

bool is_same_value(const abstract_value *a, const abstract_value *b) {
  if (a == b) return true;
  if (a->kind != b->kind || a->type != b->type) return false;
  switch (a->kind) {
  case CONSTANT: return a->range.low == b->range.low;
  case DYNAMIC: return get_canonical_value(a) == get_canonical_value(b);
  case OFFSET: return is_same_value(a->parts[0], b->parts[0]) && a->offset == b->offset;
  case PAIR:
    return is_same_value(a->parts[0], b->parts[0]) && is_same_value(a->parts[1], b->parts[1]);
  }
  return false;
}

// Returns the intersection of `a` and `b`, or `a` if they are disjoint. The ranges can be disjoint
// only on an infeasible path, where any result is valid.
static range intersect_ranges(range a, range b) {
  range intersection = {a.low > b.low ? a.low : b.low, a.high < b.high ? a.high : b.high};
  return intersection.low <= intersection.high ? intersection : a;
}

range get_range(const branch_constraint *constraints, const abstract_value *self) {
  const abstract_value *canonical = get_canonical_value(self);
  for (const branch_constraint *constraint = canonical->has_constraints ? constraints : nullptr;
       constraint; constraint = constraint->previous) {
    if (constraint->subject == canonical) return intersect_ranges(self->range, constraint->range);
  }
  return self->range;
}

const abstract_value *refine_value_to_constant(memory_arena *arena,
                                               const branch_constraint *constraints,
                                               const abstract_value *self) {
  if (self->kind != DYNAMIC || !get_canonical_value(self)->has_constraints) return self;
  range bounds = get_range(constraints, self);
  return bounds.low == bounds.high ? constant_new(arena, self->type, bounds.low) : self;
}

const branch_constraint *add_constraint(memory_arena *arena, const branch_constraint *constraints,
                                        const abstract_value *subject, range bounds) {
  if (subject->kind != DYNAMIC || subject->width == 0) return constraints;
  branch_constraint *self = ARENA_NEW(arena, branch_constraint);
  self->previous = constraints;
  self->count = constraints ? constraints->count + 1 : 1;
  self->range = intersect_ranges(get_range(constraints, subject), bounds);
  self->subject = get_canonical_value(subject);
  ((abstract_value *)self->subject)->has_constraints = true;
  return self;
}

// Adds the constraint on `subject` implied by the comparison `subject predicate limit` having the
// result `is_true`.
static const branch_constraint *assume_comparison(memory_arena *arena,
                                                  const branch_constraint *constraints,
                                                  const abstract_value *subject,
                                                  LLVMIntPredicate predicate, uint64_t limit,
                                                  bool is_true) {
  range bounds = get_range(constraints, subject);
  if (predicate == LLVMIntEQ || predicate == LLVMIntNE) {
    if ((predicate == LLVMIntEQ) == is_true) {
      return add_constraint(arena, constraints, subject, (range){limit, limit});
    }
    if (limit != bounds.low && limit != bounds.high) return constraints;
    range narrowed = {bounds.low + (limit == bounds.low), bounds.high - (limit == bounds.high)};
    return add_constraint(arena, constraints, subject, narrowed);
  }

  uint64_t max_positive = get_max_unsigned(subject->width) / 2;
  if (predicate >= LLVMIntSGT) {
    if (bounds.high > max_positive || limit > max_positive) return constraints;
    predicate -= LLVMIntSGT - LLVMIntUGT;
  }
  // The true and false ranges are both nonempty; otherwise the comparison would have been folded.
  uint64_t first_above = predicate == LLVMIntUGT || predicate == LLVMIntULE ? limit + 1 : limit;
  bool is_above = (predicate == LLVMIntUGT || predicate == LLVMIntUGE) == is_true;
  range side = is_above ? (range){first_above, UINT64_MAX} : (range){0, first_above - 1};
  return add_constraint(arena, constraints, subject, side);
}

static bool is_constant_equal(const abstract_value *self, uint64_t bits) {
  return self->kind == CONSTANT && self->range.low == bits;
}

const branch_constraint *assume_condition(memory_arena *arena, const branch_constraint *constraints,
                                          const abstract_value *condition, bool is_true) {
  constraints = add_constraint(arena, constraints, condition, (range){is_true, is_true});
  condition = get_canonical_value(condition);
  // `(x & 1) == 1` does not imply `x == 1` for a wider `x`.
  if (condition->width != 1) return constraints;
  const abstract_value *const *parts = condition->parts;
  switch (condition->opcode) {
  case LLVMICmp:
    if (parts[1]->kind != CONSTANT) return constraints;
    return assume_comparison(arena, constraints, parts[0], condition->predicate,
                             parts[1]->range.low, is_true);
  case LLVMXor:
    return is_constant_equal(parts[1], 1) ? assume_condition(arena, constraints, parts[0], !is_true)
                                          : constraints;
  case LLVMAnd:
  case LLVMOr:
    if (is_true != (condition->opcode == LLVMAnd)) return constraints;
    return assume_condition(arena, assume_condition(arena, constraints, parts[0], is_true),
                            parts[1], is_true);
  case LLVMSelect: // lowered from && or ||
    if (!is_constant_equal(parts[is_true ? 2 : 1], !is_true)) return constraints;
    return assume_condition(arena, assume_condition(arena, constraints, parts[0], is_true),
                            parts[is_true ? 1 : 2], is_true);
  default: return constraints;
  }
}

const branch_constraint *find_common_constraints(const branch_constraint *a,
                                                 const branch_constraint *b) {
  while (a && b && a != b) {
    if (a->count > b->count) {
      a = a->previous;
    } else {
      b = b->previous;
    }
  }
  return a == b ? a : nullptr;
}
