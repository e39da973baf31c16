// Loading of shared libraries, and the C stack on which their code runs.
#include "runtime/context.h"
#include "runtime/engine.h"
#include "runtime/fiber.h"
#include <dlfcn.h>
#include <sonde/native.h>

sonde_status sonde_library_open(const sonde_frame *frame, const char *path, bool is_global,
                                sonde_library **out, sonde_error *error) {
  if (!sonde__as_thread(frame->thread)->context->engine->allows_native_libraries) {
    return sonde_error_set(error, SONDE_BAD_STATE,
                           "cannot open %s: the host does not allow native libraries "
                           "(`allows_native_libraries` is false)",
                           path ? path : "the executable");
  }
  void *handle = dlopen(path, RTLD_NOW | (is_global ? RTLD_GLOBAL : RTLD_LOCAL));
  if (!handle) return sonde_error_set(error, SONDE_IO_ERROR, "%s", dlerror());
  *out = handle;
  return SONDE_OK;
}

sonde_status sonde_library_find(sonde_library *self, const char *name, void **out,
                                sonde_error *error) {
  void *address = dlsym(self, name);
  if (!address) {
    const char *message = dlerror(); // nullptr for an undefined weak symbol
    if (message) return sonde_error_set(error, SONDE_BAD_ARGUMENT, "%s", message);
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "undefined symbol: %s", name);
  }
  *out = address;
  return SONDE_OK;
}

bool sonde_run_on_native_stack(const sonde_frame *frame, void (*run)(void *data), void *data) {
  static_assert(SONDE_FOREIGN_STACK > SONDE__SMALL_STACK, "small stacks have no guard page");
  uintptr_t bottom = frame->thread->stack_limit - SONDE__HEADROOM;
  if ((uintptr_t)__builtin_frame_address(0) < bottom + SONDE_FOREIGN_STACK) {
    return sonde__extend_c_stack(sonde__as_thread(frame->thread), run, data);
  }
  run(data);
  return true;
}
