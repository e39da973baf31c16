// Tests how a host enters and leaves a state from lua_newstate: its C stack, its threads, and what
// tools observe.
#include "tests/support/support.h"
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <setjmp.h>
#include <sonde/host_frame.h>
#include <sonde/launcher.h>
#include <sonde/lua.h>
#include <sonde/safepoint.h>
#include <sonde/stack.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

TestSuite(host_states, .init = enter_temp_directory, .fini = remove_temp_directory);

static sonde_engine *engine;

static sonde_engine *get_engine(void) {
  return engine;
}

static void start_engine(const char *const *options) {
  sonde_engine_config config = {.languages = (const sonde_language *[]){&sonde_lua, nullptr},
                                .tools = sonde_standard_tools,
                                .options = options,
                                .ignores_environment = true};
  cr_assert(sonde_engine_new(&config, &engine, nullptr) == SONDE_OK);
  sonde_lua_set_engine_provider(get_engine);
}

static lua_State *open_state(void) {
  lua_State *L = luaL_newstate();
  cr_assert(L);
  luaL_openlibs(L);
  return L;
}

// Returns the first result of the chunk `text`, or its error, as a string.
static const char *evaluate_chunk(lua_State *L, const char *text) {
  if (luaL_loadbuffer(L, text, strlen(text), "=chunk") == LUA_OK) lua_pcall(L, 0, 1, 0);
  const char *result = format_string("%s", luaL_tolstring(L, -1, nullptr));
  lua_pop(L, 2);
  return result;
}

Test(host_states, states_are_independent_and_start_without_libraries) {
  lua_State *first = luaL_newstate(), *second = open_state();
  assert_string_equal(evaluate_chunk(first, "shared = 1 return print"), "nil");
  assert_string_equal(evaluate_chunk(second, "return type(shared)"), "nil");
  lua_close(second);
  assert_string_equal(evaluate_chunk(first, "return shared"), "1");
  lua_close(first);
}

Test(host_states, garbage_from_outside_any_call_is_collected_and_finalized) {
  lua_State *L = open_state();
  evaluate_chunk(L, "count = 0 metatable = {__gc = function() count = count + 1 end}");
  for (int i = 0; i < 20000; i++) {
    lua_newuserdatauv(L, 1000, 0);
    lua_getglobal(L, "metatable");
    lua_setmetatable(L, -2);
    lua_pop(L, 1);
  }
  cr_assert(lua_gc(L, LUA_GCCOUNT) < 10000);
  lua_gc(L, LUA_GCCOLLECT);
  assert_string_equal(evaluate_chunk(L, "return count"), "20000");
  lua_close(L);
}

// The host's C stack

static const char recursion[] = "local function add(n) return n > 0 and 1 + add(n - 1) or 0 end\n"
                                "local function overflow() return 1 + overflow() end\n"
                                "return add(50000) .. ' ' .. select(2, pcall(overflow))";
static const char *recursion_result;

static void run_recursion(void) {
  lua_State *L = open_state();
  recursion_result = evaluate_chunk(L, recursion);
  lua_close(L);
}

static void *run_recursion_thread(void *) {
  run_recursion();
  return nullptr;
}

Test(host_states, recursion_does_not_overflow_a_small_thread_stack) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  cr_assert(pthread_attr_setstacksize(&attributes, 128 * 1024) == 0);
  cr_assert(pthread_create(&thread, &attributes, run_recursion_thread, nullptr) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  assert_string_equal(recursion_result, "50000 chunk:2: stack overflow");
}

Test(host_states, recursion_does_not_overflow_a_stack_that_the_host_allocated) {
  constexpr size_t STACK_SIZE = 128 * 1024;
  ucontext_t caller, callee;
  cr_assert(getcontext(&callee) == 0);
  callee.uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
  callee.uc_link = &caller;
  makecontext(&callee, run_recursion, 0);
  cr_assert(swapcontext(&caller, &callee) == 0);
  free(callee.uc_stack.ss_sp);
  assert_string_equal(recursion_result, "50000 chunk:2: stack overflow");
}

constexpr size_t THREAD_STACK_SIZE = 4UL * 1024 * 1024;
static char *thread_stacks; // two stacks, separated by an inaccessible range of the same size

static void run_on_thread_stack(char *stack, void *(*body)(void *L), lua_State *L) {
  pthread_attr_t attributes;
  pthread_t thread;
  cr_assert(mprotect(stack, THREAD_STACK_SIZE, PROT_READ | PROT_WRITE) == 0);
  pthread_attr_init(&attributes);
  cr_assert(pthread_attr_setstack(&attributes, stack, THREAD_STACK_SIZE) == 0);
  cr_assert(pthread_create(&thread, &attributes, body, L) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

static void *evaluate_recursion(void *L) {
  lua_pushstring(L, evaluate_chunk(L, recursion));
  return nullptr;
}

static int call_back_on_upper_stack(lua_State *L) {
  run_on_thread_stack(thread_stacks + 2 * THREAD_STACK_SIZE, evaluate_recursion, L);
  return 1;
}

static void *evaluate_callback_and_recursion(void *L) {
  recursion_result = evaluate_chunk(L, "return call_back() .. ', ' .. load(recursion, '=chunk')()");
  return nullptr;
}

Test(host_states, recursion_does_not_overflow_the_stack_of_a_thread_that_calls_back) {
  thread_stacks =
      mmap(nullptr, 3 * THREAD_STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  cr_assert(thread_stacks != MAP_FAILED);
  lua_State *L = open_state();
  lua_register(L, "call_back", call_back_on_upper_stack);
  lua_pushstring(L, recursion);
  lua_setglobal(L, "recursion");
  run_on_thread_stack(thread_stacks, evaluate_callback_and_recursion, L);
  assert_string_equal(recursion_result,
                      "50000 chunk:2: stack overflow, 50000 chunk:2: stack overflow");
  lua_close(L);
}

static int exit_thread(lua_State *) {
  pthread_exit(nullptr);
}

static void *evaluate_thread_exit(void *L) {
  evaluate_chunk(L, "file = io.open('log', 'w') file:write('flushed') pcall(exit_thread)");
  return nullptr;
}

Test(host_states, state_can_be_closed_after_its_thread_exits_inside_a_call) {
  char *stack = mmap(nullptr, THREAD_STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  lua_State *L = open_state();
  lua_register(L, "exit_thread", exit_thread);
  run_on_thread_stack(stack, evaluate_thread_exit, L);
  cr_assert(mprotect(stack, THREAD_STACK_SIZE, PROT_NONE) == 0);
  lua_close(L);
  assert_string_equal(file_read("log"), "flushed");
}

static lua_State *loading_state;
static const char *nested_functions;
static int load_status = -1;

static void load_nested_functions(void) {
  load_status =
      luaL_loadbuffer(loading_state, nested_functions, strlen(nested_functions), "=chunk");
}

Test(host_states, parser_does_not_overflow_a_small_stack) {
  constexpr size_t STACK_SIZE = 32 * 1024;
  constexpr size_t GUARD_SIZE = 256 * 1024;
  char *guard =
      mmap(nullptr, GUARD_SIZE + STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  cr_assert(mprotect(guard + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE) == 0);
  loading_state = luaL_newstate();
  nested_functions =
      format_string("%s%s", repeat_string("return function() ", 90), repeat_string("end ", 90));
  ucontext_t caller, callee;
  cr_assert(getcontext(&callee) == 0);
  callee.uc_stack = (stack_t){.ss_sp = guard + GUARD_SIZE, .ss_size = STACK_SIZE};
  callee.uc_link = &caller;
  makecontext(&callee, load_nested_functions, 0);
  cr_assert(swapcontext(&caller, &callee) == 0);
  cr_assert_eq(load_status, LUA_OK);
  lua_close(loading_state);
}

// A host with its own coroutines does this. The test has none, because AddressSanitizer does not
// support `swapcontext` from a pooled stack.
Test(host_states, contexts_may_be_left_in_any_order) {
  start_engine(nullptr);
  sonde_frame *frames[2];
  for (size_t i = 0; i < 2; i++)
    cr_assert(sonde_host_frame_new(engine, "lua", nullptr, &frames[i], nullptr) == SONDE_OK);
  for (size_t i = 0; i < 2; i++) sonde_host_frame_enter(frames[i]);
  for (size_t i = 0; i < 2; i++) sonde_host_frame_leave(frames[i]);
  // A context that the thread has entered would accept the call instead of being busy.
  for (size_t i = 0; i < 2; i++)
    cr_assert(sonde_context_collect(sonde_frame_context(frames[i]), nullptr) == SONDE_BAD_STATE);
  for (size_t i = 0; i < 2; i++) sonde_host_frame_delete(frames[i]);
  sonde_engine_delete(engine);
}

static jmp_buf host_jump_buffer;

static int jump_to_host(lua_State *) {
  longjmp(host_jump_buffer, 1);
}

Test(host_states, state_is_usable_after_a_panic_function_jumps_to_the_host) {
  lua_State *L = open_state();
  lua_atpanic(L, jump_to_host);
  if (setjmp(host_jump_buffer) == 0) {
    luaL_loadstring(L, "error('unprotected', 0)");
    lua_call(L, 0, 0);
    cr_assert_fail("lua_call returned");
  }
  assert_string_equal(lua_tostring(L, -1), "unprotected");
  assert_string_equal(evaluate_chunk(L, "return 6 * 7"), "42");
  lua_close(L);
}

static int close_state_and_jump_to_host(lua_State *L) {
  lua_close(L);
  return jump_to_host(L);
}

// gnuplot reports a script's error in this way.
Test(host_states, c_function_may_close_its_state_and_jump_to_the_host) {
  start_engine(nullptr);
  lua_State *L = open_state();
  lua_register(L, "fail", close_state_and_jump_to_host);
  if (setjmp(host_jump_buffer) == 0) {
    evaluate_chunk(L, "file = io.open('log', 'w') file:write('flushed') pcall(fail)");
    cr_assert_fail("the chunk returned");
  }
  assert_string_equal(file_read("log"), "flushed");
  sonde_engine_delete(engine); // requires that no context remains
}

// Tools

static int evaluate_in_new_state(lua_State *L) {
  lua_State *inner = open_state();
  cr_assert(luaL_dofile(inner, lua_tostring(L, 1)) == LUA_OK);
  lua_close(inner);
  return 0;
}

Test(host_states, coverage_sums_all_states_including_nested_ones) {
  start_engine(SONDE_STRINGS("--coverage=out.info"));
  file_write("script.lua", "local x = 1\n");
  lua_State *L = open_state();
  lua_register(L, "evaluate", evaluate_in_new_state);
  assert_string_equal(evaluate_chunk(L, "evaluate 'script.lua' dofile 'script.lua'"), "nil");
  lua_close(L);
  sonde_engine_delete(engine);
  assert_contains(file_read("out.info"), "DA:1,2\n");
}

Test(host_states, limit_ends_the_outermost_protected_call_with_its_reason) {
  start_engine(SONDE_STRINGS("--limit.steps=10000"));
  lua_State *L = open_state();
  assert_contains(evaluate_chunk(L, "while true do pcall(function() while true do end end) end"),
                  "the step budget of 10000 steps was exceeded");
  lua_pushstring(L, repeat_string("x", 4000000)); // also triggers a collection
  cr_assert(lua_rawlen(L, -1) == 4000000);
  lua_close(L);
  sonde_engine_delete(engine);
}

static void count_action(void *count, sonde_frame *) {
  ++*(atomic_int *)count;
}

Test(host_states, safepoint_action_does_not_wait_for_an_idle_state) {
  start_engine(nullptr);
  lua_State *L = open_state();
  atomic_int count = 0;
  sonde_action *action;
  sonde_action_info info = {.run = count_action, .data = &count, .is_synchronous = true};
  cr_assert(sonde_action_submit(engine, &info, &action, nullptr) == SONDE_OK);
  cr_assert(sonde_action_wait(action) == SONDE_OK);
  sonde_action_release(action);
  assert_string_equal(evaluate_chunk(L, "return 1"), "1");
  cr_assert(count == 0);
  lua_close(L);
  sonde_engine_delete(engine);
}

// Threads

constexpr int CALLS_PER_THREAD = 20000;
static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int running_thread_count;

static void *call_step_repeatedly(void *L) {
  for (int i = 0; i < CALLS_PER_THREAD; i++) {
    pthread_mutex_lock(&state_lock);
    lua_getglobal(L, "step");
    lua_call(L, 0, 0);
    pthread_mutex_unlock(&state_lock);
  }
  running_thread_count--;
  return nullptr;
}

static void ignore_event(void *, const sonde_event *) {}

Test(host_states, state_moves_between_threads_while_tools_attach_and_submit_actions) {
  start_engine(nullptr);
  lua_State *L = open_state();
  evaluate_chunk(L, "count = 0 step = coroutine.wrap(function()\n"
                    "  while true do count = count + #{1} coroutine.yield() end\n"
                    "end)");
  pthread_t threads[3];
  running_thread_count = 3;
  for (size_t i = 0; i < 3; i++)
    cr_assert(pthread_create(&threads[i], nullptr, call_step_repeatedly, L) == 0);

  atomic_int count = 0;
  for (int round = 0; round < 2000 && running_thread_count > 0; round++) {
    sonde_binding *binding;
    sonde_action *action;
    sonde_action_info info = {.run = count_action, .data = &count};
    cr_assert(sonde_attach_listener(sonde_engine_instrumenter(engine), nullptr,
                                    &(sonde_listener){.on_enter = ignore_event}, &binding,
                                    nullptr) == SONDE_OK);
    cr_assert(sonde_action_submit(engine, &info, &action, nullptr) == SONDE_OK);
    cr_assert(sonde_action_wait(action) == SONDE_OK);
    sonde_action_release(action);
    sonde_binding_dispose(binding);
  }
  for (size_t i = 0; i < 3; i++) pthread_join(threads[i], nullptr);
  assert_string_equal(evaluate_chunk(L, "return count"), format_string("%d", 3 * CALLS_PER_THREAD));
  lua_close(L);
  sonde_engine_delete(engine);
}
