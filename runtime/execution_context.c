#include "runtime/context_switch.h"

static void start_execution_context(sonde__transfer transfer) {
  const sonde__execution_context *self = sonde__finish_switch(transfer, nullptr)->target;
  self->run(self->data);
}

void sonde__execution_context_init(sonde__execution_context *self, void *stack, size_t size,
                                   void (*run)(void *data), void *data) {
  *self = (sonde__execution_context){.run = run, .data = data, .stack = stack, .stack_size = size};
  self->registers = make_fcontext((char *)stack + size, size, start_execution_context);
  SONDE__WITH_TSAN(self->current_fiber = self->own_fiber = __tsan_create_fiber(0));
}

void sonde__execution_context_destroy(sonde__execution_context *self) {
  (void)self;
  SONDE__WITH_TSAN(__tsan_destroy_fiber(self->own_fiber));
}

void sonde__execution_context_finish(sonde__execution_context *from, sonde__execution_context *to) {
  sonde__begin_switch(from, to, nullptr);
  __builtin_unreachable();
}

#if defined(__x86_64__) && !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)
// A call that returns needs no saved context, only another stack pointer. Every call of a C
// function from a coroutine takes this path.
[[gnu::naked, gnu::no_stack_protector]] void
sonde__execution_context_call(sonde__execution_context *, void *, size_t, void (*)(void *),
                              void *) {
  __asm__("push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
          "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
          "lea (%rsi, %rdx), %rsp\n" // `stack + size`
          "mov %r8, %rdi\n"
          "call *%rcx\n" // `run(data)`
          "leave; .cfi_def_cfa %rsp, 8\n"
          "ret");
}
#else
typedef struct stack_call {
  sonde__execution_context caller, *callee;
  void (*run)(void *data);
  void *data;
} stack_call;

static void run_stack_call(void *data) {
  stack_call *call = data;
  call->run(call->data);
  sonde__execution_context_finish(call->callee, &call->caller);
}

void sonde__execution_context_call(sonde__execution_context *self, void *stack, size_t size,
                                   void (*run)(void *data), void *data) {
  stack_call call = {.callee = self, .run = run, .data = data};
  sonde__execution_context_init(self, stack, size, run_stack_call, &call);
  sonde__execution_context_switch(&call.caller, self);
  sonde__execution_context_destroy(self);
}
#endif

void sonde__unpoison_stack(void *stack, size_t size) {
  (void)stack;
  (void)size;
  // Unpoison only from the first poisoned byte upward, so that the shadow memory of the unused part
  // of the stack does not become resident.
  SONDE__WITH_ASAN(char *first = __asan_region_is_poisoned(stack, size));
  SONDE__WITH_ASAN(
      if (first) __asan_unpoison_memory_region(first, size - (size_t)(first - (char *)stack)));
}
