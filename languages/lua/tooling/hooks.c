// Hooks are listeners on the language's own instrumenter. They therefore coexist with tools, work
// in both tiers, and have no overhead until the first hook is set.
//
// Stock Lua reports a line event when an instruction is on a different line than the previous
// instruction, or is the target of a backward jump. Here, the following sites are treated as
// instructions: statements, branch and loop conditions, expressions that start on a new line,
// calls, and function ends. A count hook counts statements and loop iterations.
#include "tooling/hooks.h"
#include "core/c_adapter.h"
#include "core/debug_info.h"
#include "core/error.h"
#include "nodes/nodes.h"
#include "tooling/hook_lines.h"
#include <sonde/activity.h>

// The number of events without a matching hook after which unused bindings are disposed. Disposal
// is deferred because attaching a binding traverses every loaded tree, and programs set and clear
// hooks frequently.
constexpr uint32_t MAX_IDLE_EVENTS = 100000;

enum { CALL_LISTENER_MASK = LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE };

// Hook invocation

static int invoke_hook_function(lua_State *L) {
  const sl_hook_event *event = L->state->hooks.event;
  lua_Debug debug_info = {.event = event->type,
                          .currentline = event->type == LUA_HOOKLINE ? event->line : -1,
                          .i_ci = (struct CallInfo *)event->frame};
  lua_Hook function = sl_get_coroutine(L)->hook.function;
  if (function) function(L, &debug_info); // a signal handler may have removed the hook
  return 0;
}

// The collector marks the results of a return event through `state->hooks.event`. At every other
// event, the hooked code keeps its values in the slots below `top`.
static sonde_value run_hook(sonde_frame *base, void *top, sonde_value) {
  sonde_enable_collection(base, top);
  sonde_store(&base->slots[-1], sl_make_hook_marker());
  sonde_value outcome = sl_run_c_function(base, invoke_hook_function, sl_make_empty_results());
  // If the hook changed its mask, attach the listeners now, because the next event may occur before
  // the next safepoint poll.
  SL_TRY(sl_attach_hook_listeners(base, sonde_frame_top(base)));
  return outcome;
}

static bool can_yield(const sonde_frame *frame) {
  const sl_state *state = sl_get_state(frame);
  return sl_coroutine_can_yield(state, state->running) && sonde_fiber_can_yield(frame);
}

bool sl_can_yield_from_hook(const lua_State *L) {
  const sl_hook_event *event = L->state->hooks.event;
  return event && event->can_yield && L == &L->state->running->c &&
         sl_frame_get_function(L->call->frame).type == sl_make_hook_marker().type;
}

// Calls the hook for `event`. `innermost` is `event.frame`, or the frame that it is calling.
// Returns an abrupt completion if the hook failed.
static sonde_value fire_hook(const sonde_frame *innermost, sl_hook_event event) {
  sl_hooks *hooks = &sl_get_state(event.frame)->hooks;
  if (event.line == 0) event.line = sl_frame_get_line(event.frame);
  event.can_yield =
      (event.type == LUA_HOOKCOUNT || event.type == LUA_HOOKLINE) && can_yield(event.frame);
  hooks->event = &event;
  sonde_value outcome = sonde_run_uninstrumented(event.frame, run_hook, sonde_frame_top(innermost));
  hooks->event = nullptr;
  return outcome;
}

static void dispose_unused_bindings(sl_state *state) {
  int active_mask = 0;
  for (const sl_coroutine *coroutine = state->coroutines; coroutine; coroutine = coroutine->next) {
    if (sl_coroutine_get_status(coroutine) < SL_FAILED) active_mask |= coroutine->hook.mask;
  }
  sl_hooks *hooks = &state->hooks;
  if (!active_mask) {
    sonde_binding_dispose(hooks->site_binding);
    hooks->site_binding = nullptr;
  }
  if (!(active_mask & CALL_LISTENER_MASK)) {
    sonde_binding_dispose(hooks->call_binding);
    hooks->call_binding = nullptr;
  }
}

// Returns the running coroutine's hook if its mask intersects `masks`, or else nullptr.
SONDE_INLINE sl_hook *find_active_hook(const sonde_frame *frame, int masks) {
  sl_state *state = sl_get_state(frame);
  // As in stock Lua, hooks are disabled in finalizers.
  if (state->collector.is_finalizing) return nullptr;
  if (state->running->hook.mask & masks) return &state->running->hook;
  if (++state->hooks.idle_events % MAX_IDLE_EVENTS == 0) dispose_unused_bindings(state);
  return nullptr;
}

// Calls the line hook for `frame`, unless `line` is 0 or equals `hook->last_line`. `innermost` and
// the result are as for fire_hook.
SONDE_INLINE sonde_value report_frame_line(sl_hook *hook, sonde_frame *frame,
                                           const sonde_frame *innermost, uint32_t line) {
  if (line == 0 || !(hook->mask & LUA_MASKLINE)) return sonde_null();
  int reported_line = ((const sl_prototype *)frame->root->data)->is_stripped ? -1 : (int)line;
  if (hook->last_line == reported_line) return sonde_null();
  hook->last_line = reported_line;
  return fire_hook(innermost,
                   (sl_hook_event){.frame = frame, .type = LUA_HOOKLINE, .line = reported_line});
}

SONDE_INLINE sonde_value report_line(sl_hook *hook, sonde_frame *frame, uint32_t line) {
  return report_frame_line(hook, frame, frame, line);
}

// Yields and errors from hooks

SONDE_INLINE sl_hook_yield *get_hook_yield(const sonde_frame *frame) {
  return &sl_get_state(frame)->running->hook_yield;
}

SONDE_INLINE bool should_yield(const sonde_frame *frame) {
  return SONDE_UNLIKELY(get_hook_yield(frame)->is_requested) && can_yield(frame);
}

// Yields the running coroutine if its hook requested a yield. `site` is nullptr in a call event,
// whose line event belongs to the caller's frame. Returns null, or an abrupt completion if the
// coroutine is closed while suspended.
static sonde_value perform_requested_yield(sonde_frame *frame, const sonde_site *site) {
  if (!should_yield(frame)) return sonde_null();
  sl_hook_yield *hook_yield = get_hook_yield(frame);
  sonde_frame *hooked_frame = site ? frame : frame->caller;
  sonde_node *current_node = hooked_frame->site;
  if (hook_yield->branch) sonde_frame_set_current_node(hooked_frame, hook_yield->branch);
  *hook_yield = (sl_hook_yield){.frame = hooked_frame};
  sonde_value arguments = sl_coroutine_yield(frame, sl_make_empty_results());
  hook_yield->frame = nullptr;
  sonde_frame_set_current_node(hooked_frame, current_node);
  return sonde_is_abrupt(arguments) ? arguments : sonde_null();
}

// Callbacks for sonde_event_defer. Each one performs the pending yield, calls the hooks of its
// event, and then performs any yield that those hooks requested.
static sonde_deferred_fn fire_deferred_entry_hooks, fire_deferred_exit_hook,
    fire_deferred_call_hooks;

// Schedules `run` to be called after the listeners of `event` return. sonde_event_defer cannot fail
// here, because no other binding of a Lua context calls it.
static void defer_call(const sonde_event *event, sonde_deferred_fn *run) {
  (void)sonde_event_defer(event, run);
}

// If the hook failed in the frame's last branch event, throws the saved completion from `event` and
// returns true.
SONDE_INLINE bool throw_pending_failure(const sonde_event *event) {
  sl_hook_failure *failure = &sl_get_state(event->frame)->running->hook_failure;
  if (SONDE_LIKELY(failure->frame != event->frame)) return false;
  sonde_event_throw(event, failure->completion);
  *failure = (sl_hook_failure){};
  return true;
}

// If a yield from an earlier event is pending, defers the hooks of `event` and returns true.
SONDE_INLINE bool defer_hooks_if_yield_pending(const sonde_event *event) {
  if (!should_yield(event->frame)) return false;
  switch (event->type) {
  case SONDE_EVENT_ENTER: defer_call(event, fire_deferred_entry_hooks); break;
  case SONDE_EVENT_EXIT: defer_call(event, fire_deferred_exit_hook); break;
  default: defer_call(event, fire_deferred_call_hooks);
  }
  return true;
}

// Throws `outcome`, the result of the hooks of `event`, if it is abrupt. Otherwise schedules the
// yield that the hooks requested, if any.
SONDE_INLINE void apply_hook_outcome(const sonde_event *event, sonde_value outcome) {
  if (sonde_is_abrupt(outcome)) {
    sonde_event_throw(event, outcome);
  } else if (should_yield(event->frame)) {
    defer_call(event, perform_requested_yield);
  }
}

// Site listeners

// Returns the amount by which `site` decrements the `countdown` of a count hook. Loop setup counts
// as one extra instruction.
static int get_instruction_count(const sonde_site *site) {
  return !!(site->tags & (SONDE_TAG_STATEMENT | SONDE_TAG_BRANCH)) +
         !!(site->tags & SONDE_TAG_LOOP);
}

// Returns the running coroutine's active hook, or nullptr. Also makes `site->node` the frame's
// current node, which determines the locals visible to the hook.
SONDE_INLINE sl_hook *find_hook_at_site(sonde_frame *frame, const sonde_site *site) {
  sonde_frame_set_current_node(frame, (sonde_node *)site->node);
  return find_active_hook(frame, ~0);
}

SONDE_INLINE sonde_value fire_entry_hooks(sonde_frame *frame, const sonde_site *site,
                                          uint32_t line) {
  sl_hook *hook = find_hook_at_site(frame, site);
  if (!hook) return sonde_null();
  if (hook->mask & LUA_MASKCOUNT) hook->countdown -= get_instruction_count(site);
  while ((hook->mask & LUA_MASKCOUNT) && hook->countdown <= 0) {
    hook->countdown += hook->count;
    SL_TRY(fire_hook(frame, (sl_hook_event){.frame = frame, .type = LUA_HOOKCOUNT}));
    if (get_hook_yield(frame)->is_requested) hook->countdown = hook->count;
  }
  return report_line(hook, frame, line);
}

static sonde_value fire_deferred_entry_hooks(sonde_frame *frame, const sonde_site *site) {
  SL_TRY(perform_requested_yield(frame, site));
  SL_TRY(fire_entry_hooks(frame, site, sl_get_entry_line(site)));
  return perform_requested_yield(frame, site);
}

static void on_enter(void *line_as_data, const sonde_event *event) {
  if (throw_pending_failure(event) || defer_hooks_if_yield_pending(event)) return;
  uint32_t line = (uint32_t)(uintptr_t)line_as_data;
  apply_hook_outcome(event, fire_entry_hooks(event->frame, event->site, line));
}

static void on_branch(void *, const sonde_event *event, bool is_taken) {
  const sonde_node *node = event->site->node;
  sl_hook *hook = find_hook_at_site(event->frame, event->site);
  if (!hook) return;
  sonde_value outcome = report_line(hook, event->frame, sl_get_exit_line(node));
  if (sonde_is_abrupt(outcome)) {
    sl_get_state(event->frame)->running->hook_failure = (sl_hook_failure){event->frame, outcome};
  }
  if (should_yield(event->frame)) get_hook_yield(event->frame)->branch = (sonde_node *)node;
  if (is_taken && node->kind != &sl_if_kind) hook->last_line = 0;
}

static void on_jump(void *, const sonde_event *event, sonde_value result) {
  sl_hook *hook = find_active_hook(event->frame, ~0);
  if (hook && (!sonde_is_abrupt(result) || event->site->node->kind == &sl_goto_kind)) {
    hook->last_line = 0;
  }
}

static sonde_value fire_exit_hook(sonde_frame *frame, const sonde_site *site) {
  sl_hook *hook = find_hook_at_site(frame, site);
  return hook ? report_line(hook, frame, sl_get_exit_line(site->node)) : sonde_null();
}

static sonde_value fire_deferred_exit_hook(sonde_frame *frame, const sonde_site *site) {
  SL_TRY(perform_requested_yield(frame, site));
  SL_TRY(fire_exit_hook(frame, site));
  return perform_requested_yield(frame, site);
}

static void on_site_exit(void *, const sonde_event *event, sonde_value result) {
  if (throw_pending_failure(event) || sonde_is_abrupt(result) ||
      defer_hooks_if_yield_pending(event))
    return;
  apply_hook_outcome(event, fire_exit_hook(event->frame, event->site));
}

static bool create_site_listener(void *, const sonde_event *event, sonde_listener *out) {
  const sonde_node *node = event->site->node;
  if (node->kind == &sl_function_kind) {
    out->on_exit = on_site_exit;
    return true;
  }
  out->on_enter = on_enter;
  out->data = (void *)(uintptr_t)sl_get_entry_line(event->site);
  if (node->kind == &sl_while_kind || node->kind == &sl_goto_kind) {
    out->on_exit = on_jump;
  } else if (sl_is_closure_assignment(node)) {
    out->on_exit = on_site_exit;
  } else if ((node->tags & SONDE_TAG_BRANCH) && node->kind != &sl_numeric_for_kind) {
    out->on_branch = on_branch;
  }
  return sl_is_hookable(node);
}

// Call listeners

// Calls the line hook for the caller's call expression, and then the call hook for `frame`. If the
// line hook requests a yield, returns without calling the call hook.
static sonde_value fire_call_hooks(sonde_frame *frame) {
  sonde_frame *caller = frame->caller;
  sl_hook *hook = find_active_hook(frame, CALL_LISTENER_MASK);
  if (!hook || !sl_is_function(sl_frame_get_function(frame))) return sonde_null();

  // Report the call's line again, in case its arguments were on later lines.
  bool is_call_expression = caller->root && caller->site && (caller->site->tags & SONDE_TAG_CALL);
  if (is_call_expression && !frame->is_tail_call) {
    SL_TRY(report_frame_line(hook, caller, frame, sl_get_node_line(caller->site)));
    if (should_yield(frame)) return sonde_null();
  }
  hook->last_line = 0;
  if (!(hook->mask & LUA_MASKCALL)) return sonde_null();
  return fire_hook(frame,
                   (sl_hook_event){
                       .frame = frame,
                       .type = frame->is_tail_call ? LUA_HOOKTAILCALL : LUA_HOOKCALL,
                       .first = 1,
                       .count = frame->root ? frame->root->parameter_count : frame->argument_count,
                   });
}

static void on_call(void *, const sonde_event *event) {
  if (defer_hooks_if_yield_pending(event)) return;
  sonde_event_throw(event, fire_call_hooks(event->frame));
  (void)defer_hooks_if_yield_pending(
      event); // if the line hook requested a yield, defer the call hook
}

static sonde_value fire_deferred_call_hooks(sonde_frame *frame, const sonde_site *) {
  do {
    SL_TRY(perform_requested_yield(frame, nullptr));
    SL_TRY(fire_call_hooks(frame));
  } while (should_yield(frame));
  return sonde_null();
}

static void on_return(void *, const sonde_event *event, sonde_value result) {
  sonde_frame *frame = event->frame;
  get_hook_yield(frame)->branch = nullptr; // `branch` may be a node of the returning function
  if (throw_pending_failure(event)) return;
  sl_hook *hook = find_active_hook(frame, CALL_LISTENER_MASK);
  if (!hook || sonde_is_abrupt(result)) return;
  if ((hook->mask & LUA_MASKRET) && sl_is_function(sl_frame_get_function(frame))) {
    sl_field single;
    sl_set_field(&single, result);
    uint32_t local_count = frame->root ? 0 : frame->argument_count;
    while (frame->root && sl_frame_get_variable(frame, local_count)) local_count++;
    sonde_value outcome = fire_hook(
        frame, (sl_hook_event){
                   .frame = frame,
                   .type = LUA_HOOKRET,
                   .first = local_count + 1,
                   .count = result.type == SL_RESULTS ? (uint32_t)result.bits : 1,
                   .results = result.type == SL_RESULTS ? sl_get_state(frame)->results : &single,
               });
    sonde_event_throw(event, outcome);
  }
  hook->last_line = sl_frame_get_line(frame->caller);
}

// Hook installation

// Sets `filter->tags` to SL_HOOKED_TAGS, translating SL_TAG_LINE to the engine's tag bit.
static sonde_status add_hooked_tags(sonde_instrumenter *instrumenter, sonde_filter *filter,
                                    sonde_error *error) {
  sonde_status status = sonde_tag_named(instrumenter, "line", &filter->tags, error);
  filter->tags |= SL_HOOKED_TAGS & ~(sonde_tags)SL_TAG_LINE;
  return status;
}

static sonde_status attach_bindings(sonde_frame *frame, int mask, sonde_error *error) {
  sonde_instrumenter *instrumenter = sonde_language_instrumenter(frame);
  sl_hooks *hooks = &sl_get_state(frame)->hooks;
  sonde_filter filter = {};
  sonde_status status = SONDE_OK;
  if (mask && !hooks->site_binding) {
    status = add_hooked_tags(instrumenter, &filter, error);
    if (status != SONDE_OK) return status;
    status = sonde_attach_factory(instrumenter, &filter,
                                  &(sonde_factory){.create = create_site_listener},
                                  &hooks->site_binding, error);
  }
  if (status != SONDE_OK || !(mask & CALL_LISTENER_MASK) || hooks->call_binding) return status;
  sonde_call_listener listener = {.on_call = on_call, .on_return = on_return};
  return sonde_attach_call_listener(instrumenter, nullptr, &listener, &hooks->call_binding, error);
}

void sl_request_hook_listeners(sl_state *state, int mask) {
  // Relaxed ordering is sufficient, because sonde_request_interrupt publishes `requested_mask`.
  __atomic_fetch_or(&state->hooks.requested_mask, mask, __ATOMIC_RELAXED);
  sonde_request_interrupt(state->heap.thread);
}

sonde_value sl_attach_hook_listeners(sonde_frame *frame, sonde_slot *top) {
  sl_hooks *hooks = &sl_get_state(frame)->hooks;
  // Relaxed ordering is sufficient: if these accesses miss an update of `requested_mask`, that
  // update causes another interrupt.
  if (!__atomic_load_n(&hooks->requested_mask, __ATOMIC_RELAXED)) return sonde_null();
  int mask = __atomic_exchange_n(&hooks->requested_mask, 0, __ATOMIC_RELAXED);
  hooks->idle_events = 0;
  sonde_error error = {};
  if (attach_bindings(frame, mask, &error) == SONDE_OK) return sonde_null();
  return sl_raise_value_at(frame, top, SL_TRY(sl_consume_error_message(frame, &error)));
}

void sl_set_hook(sl_coroutine *coroutine, lua_Hook function, int mask, int count) {
  if (count <= 0) mask &= ~LUA_MASKCOUNT;
  if (!function) mask = 0;
  sl_hook *hook = &coroutine->hook;
  hook->function = mask ? function : nullptr;
  hook->count = count;
  hook->countdown = count;
  hook->mask = mask;
  // Request the listeners even if they are attached, because a signal handler may call this
  // function while dispose_unused_bindings is running.
  if (mask) sl_request_hook_listeners(coroutine->c.state, mask);
}
