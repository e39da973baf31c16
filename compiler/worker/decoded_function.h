// A function from a node file, decoded once from LLVM IR for repeated partial evaluation.
#ifndef SONDE_WORKER_DECODED_FUNCTION_H
#define SONDE_WORKER_DECODED_FUNCTION_H

#include "compiler/worker/bitcode_modules.h"
#include "compiler/worker/value.h"

static constexpr uint32_t MAX_LOOP_DEPTH = 4;

// The functions that have special semantics in compiled code; see <sonde/intrinsics.h>.
#define FOR_EACH_INTRINSIC(X)                   \
  X(IS_COMPILED, "sonde_is_compiled")           \
  X(DEOPTIMIZE, "sonde_deoptimize")             \
  X(CONSTANT_POINTER, "sonde_constant_pointer") \
  X(NEXT, "sonde__increment_index")             \
  X(IS_LEAVING, "sonde__is_deoptimizing")       \
  X(MAY_BE_STALE, "sonde__may_code_be_stale")   \
  X(MAY_WATCH, "sonde__get_watch_mask")         \
  X(IS_FULL, "sonde__is_size_limit_reached")    \
  X(SLOTS, "sonde_slots")                       \
  X(THREAD_OF, "sonde_thread_of")               \
  X(STATE, "sonde_state")                       \
  X(DISCARD, "sonde_discard")                   \
  X(EXECUTE, "sonde_execute")                   \
  X(PROFILE, "sonde__load_profile")             \
  X(OPEN_FRAME, "sonde__open_frame")            \
  X(INLINED_CALL, "sonde__get_inlined_call_id") \
  X(RUNNING_CODE, "sonde__get_running_code")

#define DECLARE_INTRINSIC(name, symbol) CALL_##name,
typedef enum call_kind {
  CALL_ORDINARY,
  CALL_PURE,               // writes no memory
  CALL_NO_VISIBLE_EFFECTS, // see SONDE_NO_VISIBLE_EFFECTS
  CALL_ALLOCATOR,          // see SONDE_ALLOCATOR
  CALL_HINT,               // an LLVM optimizer hint, which is discarded
  CALL_LIFETIME_END,
  CALL_MEMORY, // llvm.memcpy, llvm.memmove or llvm.memset
  FOR_EACH_INTRINSIC(DECLARE_INTRINSIC)
} call_kind;

typedef struct decoded_operand {
  const abstract_value *constant; // nullptr if the operand is register `index`
  uint32_t index;
} decoded_operand;

typedef struct decoded_instruction {
  LLVMValueRef original;
  LLVMOpcode opcode;
  LLVMTypeRef type;
  uint32_t result; // destination register

  // The operands in LLVM's order, excluding basic blocks. A phi's operands correspond to `sources`.
  // A callee that has no host address, such as llvm.sqrt, is omitted.
  decoded_operand *operands;
  uint32_t operand_count;

  call_kind call;
  bool is_by_name;        // a call whose callee is omitted from `operands`
  bool is_completion;     // a phi or select that computes the type word of a returned sonde_value
  bool may_access_frames; // a load or store through the C type of a slot, frame or thread
  int64_t offset;         // getelementptr: the constant byte offset
  int64_t *strides;       // getelementptr: the byte stride of each operand
  struct decoded_block **sources; // phi: the predecessor block of each operand
} decoded_instruction;

typedef struct decoded_loop {
  const struct decoded_block *header;
  const struct decoded_loop *outer;
  uint32_t depth; // nesting depth; 1 for an outermost loop
  bool is_unrolled;
  bool is_pure;  // has no store, side-effecting call or frame access
  bool is_guest; // repeats a child node, and checks code validity before each iteration
} decoded_loop;

// A basic block. Each call that may execute a child node has a separate block, so that states can
// merge before and after it.
typedef struct decoded_block {
  // Phis come first. A block without a terminator falls through to its only successor.
  decoded_instruction *instructions;
  uint32_t instruction_count, phi_count;
  struct decoded_block **successors;
  uint32_t successor_count;
  bool starts_with_call;

  // Computed by analyze_control_flow.
  uint32_t order; // index in reverse postorder, from 1
  const decoded_loop *loop;
  uint32_t *live; // the live-in registers, phis first
  uint32_t live_count;
} decoded_block;

// Returns whether `self` is the header of a loop that is not unrolled.
static inline bool is_residual_loop_header(const decoded_block *self) {
  return self->loop && self->loop->header == self && !self->loop->is_unrolled;
}

// A decoded function. Its arguments occupy the first `argument_count` registers.
typedef struct decoded_function {
  const char *name;
  LLVMTypeRef type;
  uint32_t argument_count, register_count;
  decoded_block *blocks;
  uint32_t block_count;
} decoded_function;

// Returns the decoded form of `function`, or nullptr if `function` uses a construct that the
// evaluator does not support.
const decoded_function *decode_function(bitcode_modules *modules, LLVMValueRef function);

// Computes block order, loops and liveness. Returns false if the control flow is irreducible or
// loop nesting exceeds MAX_LOOP_DEPTH.
bool analyze_control_flow(memory_arena *arena, decoded_function *function);

#endif
