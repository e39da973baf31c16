// The partial evaluator: executes node code with the tree as a constant, and emits the residual
// program.
//
// It propagates an *abstract state* along each control flow path of a decoded function and its
// inlined callees. A branch on a constant follows only the taken successor. States merge at control
// flow joins, but only within one *completion class*. A guest `return` therefore branches directly
// to its call site, and the intermediate completion checks are never emitted.
//
// A state that deoptimizes, or detects that its code is invalid, moves permanently to
// COMPLETION_DEOPTIMIZED. In that class, child nodes are interpreter calls, and sequences and loops
// delegate their remaining work to the interpreter. A *deoptimization point* is an earlier position
// since which the path has had no side effect. A state deoptimizes by branching to its
// deoptimization point, if any, so most guards in a statement share one exit.
//
// Stores to slots and frames are deferred until they could be observed; see memory.c.
#ifndef SONDE_WORKER_EVALUATOR_H
#define SONDE_WORKER_EVALUATOR_H

#include "compiler/worker/decoded_function.h"
#include "compiler/worker/diagnostics.h"
#include <sonde/array.h>
#include <sonde/value.h>

// After this many emitted instructions, further statements and calls are delegated to the
// interpreter.
static constexpr uint32_t MAX_UNIT_SIZE = 30000;

// The classes below COMPLETION_OTHER have the values of the completion kinds up to SONDE_TAIL_CALL.
typedef enum completion_class {
  COMPLETION_NORMAL,
  COMPLETION_OTHER = SONDE_ERROR,
  COMPLETION_DEOPTIMIZED,
  COMPLETION_CLASS_COUNT
} completion_class;

// The tracked content of a scalar location in a slot, the C stack or the thread struct.
typedef struct memory_entry {
  const abstract_value *base;
  int64_t offset;
  const abstract_value *content;
  LLVMValueRef access; // an original load or store, for its alignment and alias metadata
  bool is_dirty;       // the store of `content` has not been emitted
} memory_entry;

typedef struct abstract_state {
  struct abstract_state *next;
  LLVMBasicBlockRef insert_block; // the block to which this state appends instructions
  completion_class completion;
  bool is_validated; // no call or poll has occurred since the last validity check
  const branch_constraint *constraints;
  struct deoptimization_point *deopt_point;
  // In a deoptimized state: the node that deoptimized, or a null constant after invalidation.
  const abstract_value *cause;
  memory_entry *entries;
  uint32_t entry_count, entry_capacity;

  // The live-in registers of the target block, or a single result.
  const abstract_value **values;
} abstract_state;

// A block, and the iteration number of each enclosing loop. Positions are ordered by execution
// order.
typedef struct position {
  const decoded_block *block;
  uint32_t iterations[MAX_LOOP_DEPTH];
} position;

typedef struct deoptimization_point {
  struct activation *owner;
  position position;
  abstract_state *state; // `insert_block` is nullptr until the first branch to this point
} deoptimization_point;

// A residual (not unrolled) loop whose body is being evaluated.
typedef struct active_loop {
  position position;                           // the position of the loop header
  abstract_state *header_state;                // nullptr if no loop is active
  abstract_state *peeled_state;                // in the second copy: the first copy's header state
  uint32_t size, call_count, guest_loop_count; // the compilation's counters at loop entry
} active_loop;

// The evaluation state of one inlined call of a decoded function.
typedef struct activation {
  struct compilation_state *compilation;
  const decoded_function *function;
  const abstract_value **registers;
  position position; // the current position
  struct merge_point *merge_points;
  active_loop loops[MAX_LOOP_DEPTH];
  abstract_state *returns;
} activation;

typedef struct region {
  uint64_t address, size;
  const char *bytes;
} region;

// The host's input for one compilation.
typedef struct received_snapshot {
  sonde__compile_options options;
  sonde__unit_descriptor unit;
  SONDE_ARRAY(region) regions; // sorted by address before evaluation
  const sonde__inlined_call_entry *calls;
  size_t call_count;
} received_snapshot;

typedef struct compilation_state {
  bitcode_modules *modules;
  const received_snapshot *snapshot;
  memory_arena *arena;
  jmp_buf bailout_target;

  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMValueRef function;
  LLVMBuilderRef builder;
  LLVMBasicBlockRef prologue; // the entry block, which holds the allocas
  LLVMTypeRef bit_type, byte_type, word_type, pointer_type, guest_value_type;
  unsigned tbaa_kind;
  LLVMValueRef atomic_tag;

  const abstract_value *thread, *language_state;
  const abstract_value *void_value; // the result of a void function
  bool has_slots;                   // the base pointer of the slots has been identified
  uint64_t node;                    // host address of the current node
  uint32_t depth;                   // number of nested activations
  uint64_t step_count;

  // Counts of emitted instructions, side-effecting calls in COMPLETION_NORMAL states, and guest
  // loops.
  uint32_t size, call_count, guest_loop_count;
} compilation_state;

// entry_function.c

#define ENTRY_FUNCTION_NAME "code"

// Adds the function ENTRY_FUNCTION_NAME to `self->module`, or raises a bailout.
void evaluate_unit(compilation_state *self);

// evaluate.c

// Evaluates `function`, consuming the state `entry`. Returns the list of returning states, each
// with its result in `values[0]`.
abstract_state *evaluate_function(compilation_state *compilation, const decoded_function *function,
                                  const abstract_value **arguments, abstract_state *entry);

// Queues `state` for evaluation at `target`. `state->values` holds the target block's live-in
// registers.
void enqueue_state(activation *self, position target, abstract_state *state);

// Stores `result` in `state->values[0]`, and returns `state` as a one-element list.
abstract_state *set_result(compilation_state *self, abstract_state *state,
                           const abstract_value *result);

// Stores `result` in `state->values[0]`, and forks `state` if `result` is a sonde_value that may be
// either normal or an abrupt completion. Returns the list of resulting states.
abstract_state *split_state_by_completion(compilation_state *self, abstract_state *state,
                                          const abstract_value *result);

// load_registers copies `state->values` to the live-in registers of `self->position.block`.
// evaluate_block evaluates that block, starting at instruction `index`.
void load_registers(activation *self, const abstract_state *state);
void evaluate_block(activation *self, abstract_state *state, uint32_t index);

// read_operands returns the operand values of `current`: in `buffer` if there are at most
// OPERAND_BUFFER_SIZE, otherwise in the arena.
static constexpr size_t OPERAND_BUFFER_SIZE = 16;
const abstract_value **read_operands(const activation *self, const abstract_state *state,
                                     const decoded_instruction *current,
                                     const abstract_value **buffer);

// Evaluates an instruction that is neither a call nor a terminator. Never forks `state`.
const abstract_value *evaluate_instruction(compilation_state *self, abstract_state *state,
                                           const decoded_instruction *instruction,
                                           const abstract_value *const *operands);

// jump_threading.c

// Evaluates the current block separately for each of `states` where jump threading is profitable.
// Returns the remaining states.
abstract_state *thread_jumps(activation *self, abstract_state *states);

// emit.c

// The emit_* functions below append instructions to `state->insert_block`. position_builder returns
// the builder, positioned at the end of that block.
LLVMValueRef emit_value(compilation_state *self, const abstract_state *state,
                        const abstract_value *value);
LLVMValueRef emit_instruction_copy(compilation_state *self, const abstract_state *state,
                                   const decoded_instruction *instruction,
                                   const abstract_value *const *operands);
const abstract_value *emit_conversion(compilation_state *self, const abstract_state *state,
                                      const abstract_value *input, LLVMTypeRef type);
LLVMBuilderRef position_builder(compilation_state *self, const abstract_state *state);

// Returns the abstract value for `emitted`. A two-field struct is decomposed into a PAIR.
const abstract_value *wrap_emitted_value(compilation_state *self, const abstract_state *state,
                                         LLVMValueRef emitted);

LLVMBasicBlockRef append_block(const compilation_state *self);
abstract_state *copy_state(compilation_state *self, const abstract_state *original);

// Emits a branch on `condition`. `state` continues on the true edge, and the returned state on the
// false edge. `weights` is nullptr, or a branch instruction whose weights are copied.
abstract_state *fork_state(compilation_state *self, abstract_state *state,
                           const abstract_value *condition, LLVMValueRef weights);

// Marks the branch edge to `taken` as likely. Call immediately after passing `taken` to fork_state.
void mark_last_fork_likely(const compilation_state *self, const abstract_state *taken);

void add_call_attribute(const compilation_state *self, LLVMValueRef call, const char *name,
                        uint64_t argument);

// fold.c

// Folds or emits an instruction that has no side effect and is not a load, call or phi.
const abstract_value *evaluate_operation(compilation_state *self, const abstract_state *state,
                                         const decoded_instruction *instruction,
                                         const abstract_value *const *operands);

// floating_point.c

// Folds or emits a floating-point operation so that a NaN result equals the interpreter's. Returns
// nullptr if the caller can emit `instruction` unchanged.
const abstract_value *evaluate_float_operation(compilation_state *self, const abstract_state *state,
                                               const decoded_instruction *instruction,
                                               const abstract_value *const *operands);

// Replaces each double in `operands`, the arguments of an LLVM intrinsic such as `llvm.sqrt`, with
// a copy that LLVM cannot fold. Finite positive constants are kept, because they produce no NaN.
void fence_float_arguments(compilation_state *self, const abstract_state *state,
                           const decoded_instruction *call, const abstract_value **operands);

// memory.c

// Reads `size` bytes of snapshot memory into `bits`. Returns false if `address` is not a constant
// inside a snapshot region.
bool read_constant(const compilation_state *self, const abstract_value *address, size_t size,
                   uint64_t *bits);

const abstract_value *evaluate_load(compilation_state *self, abstract_state *state,
                                    const decoded_instruction *load, const abstract_value *address);
void evaluate_store(compilation_state *self, abstract_state *state,
                    const decoded_instruction *store, const abstract_value *const *operands);

bool may_point_into_frames(const abstract_value *pointer);
memory_entry *find_memory_entry(const abstract_state *state, const abstract_value *base,
                                int64_t offset);
const abstract_value *reload_memory_entry(compilation_state *self, const abstract_state *state,
                                          const memory_entry *entry);

// flush_memory_entries emits all deferred stores. flush_slot emits the deferred stores to the slot
// that contains `slot_entry`. flush_excess_entries emits deferred stores if `state` exceeds
// MAX_MEMORY_ENTRIES or MAX_DIRTY_SLOT_ENTRIES.
void flush_memory_entries(compilation_state *self, abstract_state *state);
void flush_slot(compilation_state *self, abstract_state *state, const memory_entry *slot_entry);
void flush_excess_entries(compilation_state *self, abstract_state *state);

// Flushes and removes all memory entries of `state`. Call before emitting an instruction that may
// write any memory.
void invalidate_memory_entries(compilation_state *self, abstract_state *state);

// Removes, without flushing, the entries that have the base pointer of `first` and an equal or
// greater offset.
void discard_memory_entries(abstract_state *state, const abstract_value *first);

// merge.c

// Merges the list `states` into one state, and returns it. All of `states` must have the same
// completion class and `count` values.
abstract_state *merge_states(compilation_state *self, abstract_state *states, uint32_t count);

// create_phi adds a phi with the type of `sample` to `state->insert_block`. add_phi_input sets the
// value of `phi` for the predecessor `state`.
const abstract_value *create_phi(compilation_state *self, const abstract_state *state,
                                 const abstract_value *sample);
void add_phi_input(compilation_state *self, const abstract_value *phi, const abstract_state *state,
                   const abstract_value *incoming);

// loops.c

// Processes `state` at the header of a residual loop. Returns the state that enters the body, or
// nullptr if `state` ended in a back edge.
abstract_state *enter_loop(activation *self, abstract_state *state);

// calls.c

// Inlines, folds or emits `call`. Returns the list of returning states, each with its result in
// `values[0]`. The callee is the last element of `operands`, unless `call->is_by_name` is set.
abstract_state *evaluate_call(activation *self, abstract_state *state,
                              const decoded_instruction *call, const abstract_value **operands);

// Emits `call` without inlining it.
abstract_state *emit_call(compilation_state *self, abstract_state *state,
                          const decoded_instruction *call, const abstract_value **operands);

// Returns the function at `address` if it has `type` and can be inlined in `state`; otherwise
// nullptr.
const decoded_function *find_inlinable_function(const compilation_state *self,
                                                const abstract_state *state, uint64_t address,
                                                LLVMTypeRef type);

// intrinsics.c

abstract_state *evaluate_intrinsic(activation *self, abstract_state *state,
                                   const decoded_instruction *call,
                                   const abstract_value **operands);

#endif
