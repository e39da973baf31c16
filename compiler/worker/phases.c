#include "compiler/worker/phases.h"
#include "compiler/worker/graphs.h"
#include "compiler/worker/malloc_limit.h"
#include <llvm-c/Analysis.h>
#include <signal.h>
#include <stdlib.h>

// The LLVM pass of each optimization phase. The evaluator has already done the inlining and most
// folding, so few passes are profitable. GVN, LICM and DSE would triple the optimization time and
// speed up no benchmark.
static const char *const passes[SONDE__PHASE_COUNT] = {
    [SONDE__PHASE_SIMPLIFY] = "simplifycfg",
    [SONDE__PHASE_EARLY_CSE] = "early-cse<memssa>",
    [SONDE__PHASE_COMBINE] = "instcombine<no-verify-fixpoint>",
    [SONDE__PHASE_PRUNE] = "simplifycfg",
    [SONDE__PHASE_CLEAN_UP] = "adce",
};

typedef struct pipeline {
  compilation_state job;
  llvm_backend *backend;
  const sonde__compile_options *options;
  FILE *ir_output;
} pipeline;

// Makes instruction selection fail inside LLVM, with a call to an intrinsic of another target.
static void insert_unselectable_call(const compilation_state *job) {
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(job->context), nullptr, 0, false);
  LLVMValueRef intrinsic = LLVMAddFunction(job->module, "llvm.r600.group.barrier", type);
  LLVMPositionBuilderBefore(job->builder,
                            LLVMGetBasicBlockTerminator(LLVMGetEntryBasicBlock(job->function)));
  LLVMBuildCall2(job->builder, type, intrinsic, nullptr, 0, "");
}

static void begin_phase(const pipeline *self, sonde__phase phase) {
  send_message(SONDE__MESSAGE_PHASE, phase, "", 0);
  if (self->options->crash_phase != phase) return;
  if (phase == SONDE__PHASE_GENERATE) {
    insert_unselectable_call(&self->job);
  } else {
    (void)raise(SIGSEGV);
  }
}

static void send_graph(const pipeline *self, sonde__phase phase) {
  char *encoded;
  size_t size;
  FILE *out = open_memstream(&encoded, &size);
  if (!out) exit_with_failure("out of memory encoding a graph");
  if (phase == SONDE__PHASE_LINK) {
    encode_machine_code(out, self->backend);
  } else {
    encode_function_graph(out, self->job.modules, self->job.function, sonde__phase_to_string(phase),
                          phase == SONDE__PHASE_CLEAN_UP);
  }
  if (ferror(out) || fclose(out) != 0) exit_with_failure("out of memory encoding a graph");
  send_message(SONDE__MESSAGE_GRAPH, 0, encoded, size);
  free(encoded);
}

static void end_phase(const pipeline *self, sonde__phase phase) {
  suspend_malloc_limit();
  bool has_ir = phase != SONDE__PHASE_LINK;
  char *text = nullptr;
  if (has_ir && self->ir_output) {
    text = LLVMPrintValueToString(self->job.function);
    fputs(text, self->ir_output);
    LLVMDisposeMessage(text);
  }
  if (self->options->sends_graphs) send_graph(self, phase);
  if (has_ir && self->options->verifies_ir) {
    if (LLVMVerifyModule(self->job.module, LLVMReturnStatusAction, &text)) {
      exit_with_failure("invalid IR: %s", text);
    }
    LLVMDisposeMessage(text);
  }
  resume_malloc_limit();
}

static bool run_pipeline(pipeline *self) {
  compilation_state *job = &self->job;
  if (setjmp(job->bailout_target) != 0) return false;
  begin_phase(self, SONDE__PHASE_EVALUATE);
  if (self->options->crash_phase == SONDE__PHASE_BAILOUT)
    raise_bailout(job->bailout_target, "forced by --compiler.crash-at");
  evaluate_unit(job);
  end_phase(self, SONDE__PHASE_EVALUATE);

  for (sonde__phase phase = 0; phase < SONDE__PHASE_COUNT; phase++) {
    if (!passes[phase]) continue;
    begin_phase(self, phase);
    backend_optimize(self->backend, job->module, passes[phase]);
    end_phase(self, phase);
  }

  begin_phase(self, SONDE__PHASE_GENERATE);
  LLVMMemoryBufferRef object = backend_generate_object(self->backend, job->module);
  begin_phase(self, SONDE__PHASE_LINK);
  backend_link(self->backend, object, ENTRY_FUNCTION_NAME);
  end_phase(self, SONDE__PHASE_LINK);
  const sonde__code_layout *layout = &self->backend->code_layout;
  send_message(SONDE__MESSAGE_LAYOUT, 0, layout, sizeof *layout);
  send_message(SONDE__MESSAGE_CODE, 0, self->backend->buffer, self->backend->size);
  return true;
}

bool run_phases(llvm_backend *backend, bitcode_modules *modules, const received_snapshot *snapshot,
                memory_arena *arena, FILE *ir_output) {
  pipeline self = {.backend = backend, .options = &snapshot->options, .ir_output = ir_output};
  self.job = (compilation_state){.modules = modules,
                                 .snapshot = snapshot,
                                 .arena = arena,
                                 .context = modules->context,
                                 .module = backend_create_module(backend, modules->context),
                                 .builder = LLVMCreateBuilderInContext(modules->context)};
  set_malloc_limit(snapshot->options.memory_limit);
  bool is_compiled = run_pipeline(&self);
  set_malloc_limit(0);
  LLVMDisposeBuilder(self.job.builder);
  LLVMDisposeModule(self.job.module);
  return is_compiled;
}
