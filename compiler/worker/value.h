// Abstract values: the evaluator's compile-time information about the content of a register.
#ifndef SONDE_WORKER_VALUE_H
#define SONDE_WORKER_VALUE_H

#include "compiler/worker/arena.h"
#include <llvm-c/Core.h>
#include <stdint.h>

// An unsigned interval that includes both bounds.
typedef struct range {
  uint64_t low, high;
} range;

typedef enum value_kind {
  CONSTANT, // an integer, a float or an address, whose bits are `range.low`
  DYNAMIC,  // computed at run time by `emitted`
  OFFSET,   // `offset` bytes from the dynamic pointer `parts[0]`
  PAIR,     // a struct of two `parts`, such as a sonde_value
} value_kind;

// The memory that a dynamic pointer addresses. The evaluator tracks the contents of IN_SLOTS,
// IN_C_STACK and IN_THREAD.
typedef enum memory_space {
  IN_HEAP,
  IN_FRESH_OBJECT,
  IN_UNKNOWN_SPACE, // derived from a pointer to tracked memory, at an unknown offset
  IN_SLOTS,
  IN_C_STACK,
  IN_THREAD,
} memory_space;

typedef struct abstract_value {
  value_kind kind;
  LLVMTypeRef type;
  uint8_t width; // in bits; 0 unless the type is a scalar of at most 64 bits
  bool has_constraints;
  range range;
  LLVMValueRef emitted;
  int64_t offset;

  // The operation that computed a dynamic value, used to derive constraints on its operands.
  LLVMOpcode opcode;
  LLVMIntPredicate predicate;
  const struct abstract_value *parts[3];
  const struct abstract_value *canonical; // an earlier, numerically equal value of any width

  memory_space space;
  // For a newly allocated object: the deoptimization point that was current at its allocation.
  const struct deoptimization_point *allocation_point;
  const struct abstract_value *slots; // for a frame: its slots pointer
  uint32_t inlined_call;              // for a frame: the ID of its inlined call
} abstract_value;

// A range that a branch has established for `subject`. Each state has a linked list of constraints,
// and states share list tails.
typedef struct branch_constraint {
  const struct branch_constraint *previous;
  uint32_t count; // list length, including this element
  const abstract_value *subject;
  range range;
} branch_constraint;

static inline uint64_t get_max_unsigned(uint8_t width) {
  return width == 0 || width == 64 ? UINT64_MAX : (UINT64_C(1) << width) - 1;
}

static inline int64_t sign_extend_bits(uint64_t bits, uint8_t width) {
  return (int64_t)(bits << (64 - width)) >> (64 - width);
}

static inline range merge_ranges(range a, range b) {
  return (range){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

// Returns the base pointer of an OFFSET value, or `pointer` itself for other kinds.
static inline const abstract_value *get_base_pointer(const abstract_value *pointer) {
  return pointer->kind == OFFSET ? pointer->parts[0] : pointer;
}

// Returns the value that `self` was losslessly extended or truncated from, or `self`.
static inline const abstract_value *get_canonical_value(const abstract_value *self) {
  return self->canonical ? self->canonical : self;
}

static inline bool is_pair_type(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMStructTypeKind && LLVMCountStructElementTypes(type) == 2;
}

const abstract_value *constant_new(memory_arena *arena, LLVMTypeRef type, uint64_t bits);

// Returns the zero value of `type`, or nullptr unless `type` is a scalar or a pair of scalars.
const abstract_value *zero_constant_new(memory_arena *arena, LLVMTypeRef type);

abstract_value *dynamic_value_new(memory_arena *arena, LLVMValueRef emitted);
const abstract_value *offset_pointer_new(memory_arena *arena, const abstract_value *pointer,
                                         int64_t offset);
const abstract_value *pair_value_new(memory_arena *arena, LLVMTypeRef type,
                                     const abstract_value *first, const abstract_value *second);

bool is_same_value(const abstract_value *a, const abstract_value *b);

range get_range(const branch_constraint *constraints, const abstract_value *self);

// Returns a constant if `constraints` restrict `self` to one value; otherwise `self`.
const abstract_value *refine_value_to_constant(memory_arena *arena,
                                               const branch_constraint *constraints,
                                               const abstract_value *self);

// add_constraint returns `constraints` extended with the constraint that `subject` is within
// `bounds`. assume_condition returns `constraints` extended with the constraints implied by
// `condition == is_true`.
const branch_constraint *add_constraint(memory_arena *arena, const branch_constraint *constraints,
                                        const abstract_value *subject, range bounds);
const branch_constraint *assume_condition(memory_arena *arena, const branch_constraint *constraints,
                                          const abstract_value *condition, bool is_true);

// Returns the shared tail of two constraint lists.
const branch_constraint *find_common_constraints(const branch_constraint *a,
                                                 const branch_constraint *b);

#endif
