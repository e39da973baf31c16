#include "interrupt.h"
#include "exit_hooks.h"
#include <errno.h>

static sonde_context *_Atomic interrupted_context; // sequentially consistent

// The SIGINT handler. The program may save this handler and restore it after
// sonde__interrupt_disable, so `interrupted_context` may be nullptr.
static void on_interrupt(int) {
  int saved_errno = errno;
  sonde__exit_hooks_set_default_action(SIGINT);
  sonde_context *context = interrupted_context;
  if (context) {
    sonde_context_interrupt(context);
  } else {
    (void)raise(SIGINT);
  }
  errno = saved_errno;
}

static sighandler_t get_sigint_handler(void) {
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  return action.sa_handler;
}

// Like lua5.4, replaces an inherited SIG_IGN, and omits SA_RESTART so that a blocking system call
// fails with EINTR.
void sonde__interrupt_enable(sonde_context *context) {
  if (!sonde_context_language(context)->request_user_interrupt) return;
  sighandler_t handler = get_sigint_handler();
  if (handler != SIG_DFL && handler != SIG_IGN && !sonde__exit_hooks_is_default_handler(handler))
    return;
  interrupted_context = context;
  sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, nullptr);
}

void sonde__interrupt_disable(void) {
  if (get_sigint_handler() == on_interrupt) sonde__exit_hooks_set_default_action(SIGINT);
  interrupted_context = nullptr;
}
