// Runtime support for a language's heap: accounted allocation, and enumeration of GC roots.
#include "runtime/context.h"
#include "runtime/fiber.h"
#include <stdlib.h>
#include <utlist.h>

void *sonde_allocate(sonde_frame *frame, size_t size) {
  if (sonde_allocations_watched(frame)) {
    sonde_report_allocating(frame, (sonde_allocation){.size = size});
  }
  if (!sonde_reserve_memory(frame->thread, size)) return nullptr;
  void *memory = malloc(size);
  if (!memory) sonde_release_memory(frame->thread, size);
  return memory;
}

void sonde_visit_gc_roots(sonde_frame *frame, sonde_visit_fn *visit, void *data) {
  const sonde__thread *thread = sonde__as_thread(frame->thread);
  sonde_context *context = thread->context;
  const sonde_program *program;
  pthread_mutex_lock(&context->lock);
  DL_FOREACH(context->programs, program) {
    visit(data, &program->function, 1);
  }
  pthread_mutex_unlock(&context->lock);
  sonde__visit_active_fibers(thread, visit, data);
}
