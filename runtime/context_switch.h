// The switch between two execution contexts. The functions are inline because the processor
// mispredicts every return that follows a stack switch, so each eliminated frame saves one
// misprediction.
#ifndef SONDE_RUNTIME_CONTEXT_SWITCH_H
#define SONDE_RUNTIME_CONTEXT_SWITCH_H

#include "runtime/execution_context.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define SONDE__WITH_ASAN(code) code
#else
#define SONDE__WITH_ASAN(code)
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define SONDE__WITH_TSAN(code) code
#else
#define SONDE__WITH_TSAN(code)
#endif

// The following struct and two functions are redeclared from boost/context/detail/fcontext.hpp,
// which is a C++ header.
typedef struct sonde__transfer {
  void *registers; // the saved registers of the context that was suspended
  void *data;
} sonde__transfer;
sonde__transfer jump_fcontext(void *to, void *data);
void *make_fcontext(void *stack_top, size_t size, void (*run)(sonde__transfer));

// The floating-point environment, such as the rounding mode, belongs to the thread. On x86-64
// jump_fcontext restores the target context's saved environment, so sonde__save_float_environment
// and sonde__load_float_environment preserve the thread's environment across a switch.
static inline void sonde__save_float_environment([[maybe_unused]] sonde__execution_context *from) {
#ifdef __x86_64__
  __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(from->mxcsr), "=m"(from->x87_control_word));
#endif
}

static inline void
sonde__load_float_environment([[maybe_unused]] const sonde__execution_context *from) {
#ifdef __x86_64__
  __asm__ volatile("ldmxcsr %0; fldcw %1" : : "m"(from->mxcsr), "m"(from->x87_control_word));
#endif
}

static inline sonde__execution_context *sonde__finish_switch(sonde__transfer transfer,
                                                             void *fake_stack) {
  sonde__execution_context *from = transfer.data;
  from->registers = transfer.registers;
  sonde__load_float_environment(from);
  (void)fake_stack;
  SONDE__WITH_ASAN(__sanitizer_finish_switch_fiber(fake_stack, &from->stack, &from->stack_size));
  return from;
}

static inline sonde__transfer sonde__begin_switch(sonde__execution_context *from,
                                                  sonde__execution_context *to, void **fake_stack) {
  from->target = to;
  sonde__save_float_environment(from);
  (void)fake_stack;
  SONDE__WITH_ASAN(__sanitizer_start_switch_fiber(fake_stack, to->stack, to->stack_size));
  SONDE__WITH_TSAN(from->current_fiber = __tsan_get_current_fiber());
  void *registers = to->registers;
  SONDE__WITH_TSAN(__tsan_switch_to_fiber(to->current_fiber, 0));
  return jump_fcontext(registers, from);
}

// Saves the running context in `from` and resumes `to`. Returns when `from` is resumed.
static inline void sonde__execution_context_switch(sonde__execution_context *from,
                                                   sonde__execution_context *to) {
  void *fake_stack = nullptr;
  sonde__transfer transfer = sonde__begin_switch(from, to, &fake_stack);
  sonde__finish_switch(transfer, fake_stack);
}

#endif
