// State for debug hooks, which tooling/hooks.c implements.
#ifndef SL_HOOK_H
#define SL_HOOK_H

#include "core/object.h"
#include <signal.h>

// A language-specific tag for an expression that fires a line event separately from its statement.
enum { SL_TAG_LINE = SONDE_FIRST_OWN_TAG };

struct lua_Debug;
typedef void sl_hook_fn(lua_State *L, struct lua_Debug *event);

// The hook settings of one coroutine. A signal handler may write the volatile fields at any time.
typedef struct sl_hook {
  sl_hook_fn *volatile function;
  volatile sig_atomic_t mask; // LUA_MASK* flags
  volatile sig_atomic_t count, countdown;
  // The most recent line of the innermost Lua function. It is reset to 0 on function entry and
  // after a backward jump.
  int last_line;
} sl_hook;

// The event for which a hook is called.
typedef struct sl_hook_event {
  sonde_frame *frame;
  int type; // a LUA_HOOK* constant
  int line; // the current line of `frame`

  // The values that a call or return event transfers: `count` values, exposed as locals from index
  // `first`. For a call event they are in the slots of `frame`, and `results` is nullptr.
  uint32_t first, count;
  const sl_field *results;

  bool can_yield; // the hook function may call lua_yield
} sl_hook_event;

// A yield that a C hook has requested. The hook runs inside a listener, which cannot yield, so the
// coroutine yields after the event or, for a branch event, before its next event.
typedef struct sl_hook_yield {
  bool is_requested;
  sonde_node *branch; // the node of the branch event that requested the yield, or nullptr
  sonde_frame *frame; // the innermost frame while a hook yield is in progress, or nullptr
} sl_hook_yield;

// The abrupt completion of a line hook that ran during a branch event. A branch listener cannot
// propagate a completion, so it is deferred to the next event of `frame`, which precedes that
// frame's next statement.
typedef struct sl_hook_failure {
  const sonde_frame *frame; // nullptr if no completion is deferred
  sonde_value completion;
} sl_hook_failure;

// The hook state shared by all coroutines of a Lua state.
typedef struct sl_hooks {
  const sl_hook_event *event; // nullptr unless a hook is running
  sonde_binding *site_binding, *call_binding;
  uint32_t idle_events; // number of events received since the last event that matched a hook
  int requested_mask;   // atomic: LUA_MASK* flags whose listeners may not be attached yet
} sl_hooks;

// Schedules sl_attach_hook_listeners for the LUA_MASK* flags in `mask`. Async-signal-safe.
void sl_request_hook_listeners(sl_state *state, int mask);

#endif
