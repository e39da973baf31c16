// C stack switching: Boost's fcontext, with the annotations that the sanitizers require.
#ifndef SONDE_RUNTIME_EXECUTION_CONTEXT_H
#define SONDE_RUNTIME_EXECUTION_CONTEXT_H

#include <sonde/base.h>

// A saved register set and stack. An execution context that is first used as the `from` argument of
// a switch may be initialized with {}.
typedef struct sonde__execution_context {
  void *registers;
  void (*run)(void *data);
  void *data;
  struct sonde__execution_context *target; // the destination of the last switch from this context

  // The floating-point control registers at the last switch from this context, on x86-64.
  uint32_t mxcsr;
  uint16_t x87_control_word;

  // The remaining fields are for the sanitizers. `stack` and `current_fiber` record where this
  // context was suspended, which may be the stack of another context to which it has switched.
  const void *stack;
  size_t stack_size;
  void *current_fiber, *own_fiber;
} sonde__execution_context;

// Prepares `self` to call `run(data)` on `stack`. `run` must not return; it ends by calling
// sonde__execution_context_finish.
void sonde__execution_context_init(sonde__execution_context *self, void *stack, size_t size,
                                   void (*run)(void *data), void *data);
// Frees the sanitizer state of `self`, which must have been initialized with
// sonde__execution_context_init.
void sonde__execution_context_destroy(sonde__execution_context *self);

// Switches from `from` to `to` permanently: `from` is never resumed. For a switch that returns, see
// sonde__execution_context_switch in context_switch.h.
[[noreturn]] void sonde__execution_context_finish(sonde__execution_context *from,
                                                  sonde__execution_context *to);

// Calls `run(data)` on `stack`, and returns when it returns. `self` need not be initialized. If the
// call is abandoned, pass `self` to sonde__execution_context_destroy.
void sonde__execution_context_call(sonde__execution_context *self, void *stack, size_t size,
                                   void (*run)(void *data), void *data);

// Clears AddressSanitizer's state for a stack that has no live frames, before it is reused.
void sonde__unpoison_stack(void *stack, size_t size);

#endif
