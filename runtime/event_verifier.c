#include "runtime/event_verifier.h"
#include "instrument/binding.h"
#include "instrument/verify.h"
#include "runtime/fiber.h"
#include <sonde/array.h>
#include <stdlib.h>

constexpr uint32_t MAX_ENTERS_WITHOUT_POLL = 1 << 18;

typedef struct open_site {
  const sonde_site *site;
  const sonde_frame *frame;
  uint64_t child_count; // the number of enter events of its direct children
} open_site;

// The sites that a fiber has entered and not exited, outermost first. The fiber owns this stack.
typedef struct sonde__open_site_stack {
  uint32_t enters_since_poll;
  SONDE_ARRAY(open_site) sites;
} sonde__open_site_stack;

void sonde__open_site_stack_delete(sonde__open_site_stack *self) {
  if (!self) return;
  sonde_array_free(&self->sites);
  free(self);
}

static void report_diagnostic(const sonde_event *event, const sonde_site *site,
                              const char *message) {
  sonde__handler *handler = event->binding->handler;
  sonde__handler_lock(handler);
  sonde__verify_report_diagnostic(handler, site->root, site->node, message);
  sonde__handler_unlock(handler);
}

// Reports a diagnostic after MAX_ENTERS_WITHOUT_POLL enter events without a poll. A poll clears
// SONDE__PENDING_VERIFIER, so the bit remains set only while no poll occurs.
static void check_polling(sonde__open_site_stack *stack, const sonde_event *event) {
  sonde__thread *thread = sonde__as_thread(event->frame->thread);
  if (!sonde__is_pending(&thread->base, SONDE__PENDING_VERIFIER)) {
    sonde__thread_set_pending(thread, SONDE__PENDING_VERIFIER);
    stack->enters_since_poll = 0;
  }
  if (++stack->enters_since_poll != MAX_ENTERS_WITHOUT_POLL) return;
  const open_site *loop_site = &stack->sites.items[0];
  for (size_t i = 1; i < stack->sites.count; i++) {
    if (stack->sites.items[i].child_count > loop_site->child_count)
      loop_site = &stack->sites.items[i];
  }
  report_diagnostic(
      event, loop_site->site,
      "loops without polling, so limits, samples and new probes cannot interrupt it; create the "
      "loop with sonde_loop_new, or call sonde_charge in it");
}

static void on_enter(void *, const sonde_event *event) {
  sonde_fiber *fiber = sonde__get_running_fiber(event->frame);
  if (!fiber->open_sites) fiber->open_sites = calloc(1, sizeof *fiber->open_sites);
  sonde__open_site_stack *stack = fiber->open_sites;
  if (!stack || !sonde_array_push(&stack->sites, (open_site){event->site, event->frame, 0})) {
    sonde_event_fail(event, "out of memory allocating the stack of open sites");
    sonde_event_detach(event);
    return;
  }
  if (stack->sites.count > 1) stack->sites.items[stack->sites.count - 2].child_count++;
  check_polling(stack, event);
}

static void on_site_exit(void *, const sonde_event *event, sonde_value) {
  sonde__open_site_stack *stack = sonde__get_running_fiber(event->frame)->open_sites;
  const sonde_site *unpaired_site = nullptr;
  while (stack && stack->sites.count > 0) {
    open_site last = sonde_array_pop(&stack->sites);
    if (last.site == event->site && last.frame == event->frame) break;
    unpaired_site = last.site;
  }
  if (!unpaired_site) return;
  report_diagnostic(
      event, unpaired_site,
      "has an enter event but no exit event; propagate a completion through it instead of "
      "skipping it with longjmp");
}

sonde_status sonde__event_verifier_start(sonde__handler *handler, sonde_error *error) {
  sonde_instrumenter *self = sonde__instrumenter_new(handler, "verify");
  if (!self)
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating the event verifier");
  sonde_listener listener = {.on_enter = on_enter, .on_exit = on_site_exit};
  return sonde_attach_listener(self, nullptr, &listener, nullptr, error);
}
