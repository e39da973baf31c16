// Emits the compiled unit's entry function: argument binding, prologue and returns.
#include "compiler/worker/evaluator.h"
#include <sonde/frame.h>

// Creates a distinct type-based alias analysis tag under clang's TBAA root.
static LLVMValueRef create_tbaa_tag(const compilation_state *self, const char *name,
                                    size_t length) {
  static const char root_name[] = "Simple C/C++ TBAA";
  LLVMContextRef context = self->context;
  LLVMMetadataRef zero = LLVMValueAsMetadata(LLVMConstInt(self->word_type, 0, false));
  LLVMMetadataRef root = LLVMMDStringInContext2(context, root_name, sizeof root_name - 1);
  LLVMMetadataRef parts[] = {LLVMMDStringInContext2(context, name, length),
                             LLVMMDNodeInContext2(context, &root, 1), zero};
  LLVMMetadataRef type = LLVMMDNodeInContext2(context, parts, 3);
  LLVMMetadataRef tag[] = {type, type, zero};
  return LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, tag, 3));
}

static void init_compilation(compilation_state *self, const decoded_function *function) {
  LLVMContextRef context = self->context;
  self->bit_type = LLVMInt1TypeInContext(context);
  self->byte_type = LLVMInt8TypeInContext(context);
  self->word_type = LLVMInt64TypeInContext(context);
  self->pointer_type = LLVMPointerTypeInContext(context, 0);
  self->guest_value_type = LLVMGetReturnType(function->type);
  self->void_value = constant_new(self->arena, self->bit_type, 0);
  self->tbaa_kind = LLVMGetMDKindIDInContext(context, "tbaa", 4);
  self->atomic_tag = create_tbaa_tag(self, "atomic", 6);
  self->function = LLVMAddFunction(self->module, ENTRY_FUNCTION_NAME, function->type);
  // An asynchronous unwind table is valid at every instruction, as a signal handler requires.
  constexpr uint64_t ASYNCHRONOUS = 2;
  LLVMAddAttributeAtIndex(
      self->function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(context, get_attribute_kind("uwtable"), ASYNCHRONOUS));
  self->prologue = append_block(self);
}

static abstract_value *load_pointer(compilation_state *self, const abstract_state *state,
                                    const abstract_value *object, size_t offset) {
  LLVMValueRef address =
      emit_value(self, state, offset_pointer_new(self->arena, object, (int64_t)offset));
  return dynamic_value_new(
      self->arena, LLVMBuildLoad2(position_builder(self, state), self->pointer_type, address, ""));
}

// Fills `arguments` with the abstract values of the entry function's parameters: (caller frame,
// root, argument slots, argument count) for a root, and (loop, frame) for a loop.
static void bind_arguments(compilation_state *self, const abstract_state *entry,
                           const abstract_value **arguments, uint32_t count) {
  const sonde__unit_descriptor *unit = &self->snapshot->unit;
  for (unsigned i = 0; i < count; i++) {
    arguments[i] = dynamic_value_new(self->arena, LLVMGetParam(self->function, i));
  }
  arguments[unit->is_loop ? 0 : 1] =
      constant_new(self->arena, self->pointer_type, unit->root_or_loop);
  abstract_value *frame = (abstract_value *)arguments[unit->is_loop ? 1 : 0];

  abstract_value *thread = load_pointer(self, entry, frame, offsetof(sonde_frame, thread));
  thread->space = IN_THREAD;
  self->thread = thread;
  self->language_state = load_pointer(self, entry, thread, offsetof(sonde_thread, state));
  if (!unit->is_loop) return;

  abstract_value *slots = load_pointer(self, entry, frame, offsetof(sonde_frame, slots));
  slots->space = IN_SLOTS;
  frame->space = IN_C_STACK;
  frame->slots = slots;
  self->has_slots = true;
}

static void emit_deoptimization_callback(compilation_state *self, const abstract_state *state) {
  const sonde__unit_descriptor *unit = &self->snapshot->unit;
  const abstract_value *use = constant_new(self->arena, self->pointer_type, unit->code_use);
  const abstract_value *callback =
      constant_new(self->arena, self->pointer_type, unit->on_deoptimize);
  LLVMValueRef arguments[] = {emit_value(self, state, use), self->thread->emitted,
                              emit_value(self, state, state->cause)};
  LLVMTypeRef types[] = {self->pointer_type, self->pointer_type, self->pointer_type};
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(self->context), types, 3, false);
  LLVMValueRef callee = emit_value(self, state, callback);
  LLVMValueRef call = LLVMBuildCall2(position_builder(self, state), type, callee, arguments, 3, "");
  add_call_attribute(self, call, "cold", 0);
  add_call_attribute(self, call, "nounwind", 0);
}

void evaluate_unit(compilation_state *self) {
  const decoded_function *function =
      modules_get_function(self->modules, self->snapshot->unit.function);
  if (!function) exit_with_failure("the core module does not define the unit's entry function");
  init_compilation(self, function);

  // The code is valid on entry, because the caller has just loaded its entry point.
  LLVMBasicBlockRef start = append_block(self);
  abstract_state *entry = ARENA_NEW(self->arena, abstract_state);
  *entry = (abstract_state){.insert_block = start, .is_validated = true};
  const abstract_value **arguments =
      ARENA_NEW_ARRAY(self->arena, const abstract_value *, function->argument_count);
  bind_arguments(self, entry, arguments, function->argument_count);

  abstract_state *by_completion[COMPLETION_CLASS_COUNT] = {};
  for (abstract_state *state = evaluate_function(self, function, arguments, entry), *next; state;
       state = next) {
    next = state->next;
    state->next = by_completion[state->completion];
    by_completion[state->completion] = state;
  }
  for (size_t i = 0; i < COMPLETION_CLASS_COUNT; i++) {
    if (!by_completion[i]) continue;
    abstract_state *state = merge_states(self, by_completion[i], 1);
    flush_memory_entries(self, state);
    if (state->completion == COMPLETION_DEOPTIMIZED) emit_deoptimization_callback(self, state);
    LLVMValueRef result = emit_value(self, state, state->values[0]);
    LLVMBuildRet(position_builder(self, state), result);
  }
  LLVMBuildBr(position_builder(self, &(abstract_state){.insert_block = self->prologue}), start);
}
