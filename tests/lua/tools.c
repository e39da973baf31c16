// Tests Lua programs with tools and limits attached. These tests have no equivalent in lua5.4.
#include "tests/support/support.h"
#include <sonde/activity.h>
#include <sonde/ffi.h>
#include <sonde/lua.h>
#include <stdlib.h>

TestSuite(lua_tools, .init = enter_temp_directory, .fini = remove_temp_directory);

// Hooks run uninstrumented, so the coverage counts include only the loop.
Test(lua_tools, debug_hook_does_not_affect_coverage) {
  file_write("main.lua", "for i = 1, 300 do\n"
                         "  debug.sethook(i % 2 == 0 and tostring or nil, 'crl', 1)\n"
                         "  local x = i\n"
                         "end\n");
  FOR_EACH_MODE(mode) {
    cr_assert(RUN_SONDE("run", mode, "--coverage=out.info", "main.lua").status == 0);
    assert_contains(file_read("out.info"), "DA:1,1\nDA:2,300\nDA:3,300\n");
  }
}

Test(lua_tools, step_limit_applies_in_hooks_and_c_callbacks) {
  setenv("LUA_CPATH", SONDE_TEST_MODULES "/?.so", 1);
  static const char in_callback[] =
      "local ffi = require 'sonde.ffi'\n"
      "local sort = ffi.bind('qsort', 'void(pointer, size, size, int(pointer, pointer))')\n"
      "while true do pcall(sort, ffi.buffer(9), 9, 1, spin) end";
  const char *const *programs =
      SONDE_STRINGS("debug.sethook(spin, 'l')\nprint 'never'",
                    "while true do debug.sethook(print, '', 1e9) debug.sethook() end",
                    "while true do require 'capi'.pcall(nil, spin) end", in_callback);
  for (; *programs; programs++) {
    FOR_EACH_MODE(mode) {
      process_result run = RUN_SONDE("run", mode, "--limit.steps=100000", "-e",
                                     "function spin() while true do end end", "-e", *programs);
      cr_assert(run.status == 124 && !run.out[0], "%s: %s", *programs, run.err);
    }
  }
}

static void print_native_name(void *names, const sonde_event *event) {
  const char *name = event->frame->root ? nullptr : sonde_lua.name_native(event->frame);
  if (name) fprintf(names, "%s ", name);
}

static void ignore_call(void) {}

Test(lua_tools, call_listener_receives_native_function_names) {
  host embedder = host_open(&sonde_lua, nullptr);
  sonde_call_listener listener = {.on_call = print_native_name, .data = embedder.out};
  cr_assert(sonde_context_define(embedder.context, "ignore", "void()", ignore_call, nullptr) ==
            SONDE_OK);
  cr_assert(sonde_attach_call_listener(sonde_engine_instrumenter(embedder.engine), nullptr,
                                       &listener, nullptr, nullptr) == SONDE_OK);
  cr_assert(host_run(&embedder, "local f = ignore ignore = nil pcall(f) pcall(os.time)") ==
            SONDE_OK);
  assert_string_equal(read_stream(embedder.out), "pcall ignore pcall os.time ");
  host_close(&embedder);
}

Test(lua_tools, each_builtin_has_unique_name) {
  host embedder = host_open(&sonde_lua, nullptr);
  sonde_call_listener listener = {.on_call = print_native_name, .data = embedder.out};
  cr_assert(sonde_attach_call_listener(sonde_engine_instrumenter(embedder.engine), nullptr,
                                       &listener, nullptr, nullptr) == SONDE_OK);
  cr_assert(host_run(&embedder, "table.pack() string.pack '' type(1) math.type(1) io.type(1)\n"
                                "local alias = type alias(1) io.stdout:flush()\n"
                                "coroutine.wrap(function() end)()") == SONDE_OK);
  assert_string_equal(read_stream(embedder.out),
                      "table.pack string.pack type math.type io.type type "
                      "file:flush coroutine.wrap (wrapped coroutine) ");
  host_close(&embedder);
}

Test(lua_tools, call_listener_does_not_change_pairs_order) {
  file_write("main.lua", "local t, n = {}, 0\n"
                         "for i = 1, 20 do t['k' .. i] = i end\n"
                         "for k in pairs(t) do\n"
                         "  n, t[k] = n + 1, nil\n"
                         "  if n < 30 then t['x' .. n] = 1 end\n"
                         "  print(k)\n"
                         "end");
  process_result plain = RUN_SONDE("run", "main.lua");
  cr_assert(plain.status == 0, "%s", plain.err);
  FOR_EACH_MODE(mode) {
    process_result instrumented = RUN_SONDE("run", mode, "--limit.depth=100", "main.lua");
    cr_assert(instrumented.status == 0, "%s", instrumented.err);
    assert_string_equal(instrumented.out, plain.out);
  }
}

static int run_program_with_memory_limit(const char *program) {
  return RUN_SONDE("run", "--limit.memory=4M", "-e", program).status;
}

// These programs retain few ordinary heap objects: each source string is garbage once it is loaded.
Test(lua_tools, loaded_code_and_buffers_count_towards_the_memory_limit) {
  const char *const *retaining =
      SONDE_STRINGS("load(('f()'):rep(200000))",
                    "local kept = {} for i = 1, 100 do kept[i] = load(('f()'):rep(2000), '') end",
                    "local kept, text = {}, 'return function() end --' .. ('-'):rep(100000)\n"
                    "for i = 1, 100 do kept[i] = load(text)() end",
                    "local piece, left = (' '):rep(100000), 200\n"
                    "load(function() left = left - 1 return left > 0 and piece or error() end)");
  for (; *retaining; retaining++)
    cr_expect(run_program_with_memory_limit(*retaining) == 124, "%s", *retaining);

  const char *const *releasing =
      SONDE_STRINGS("for i = 1, 100 do load(('f()'):rep(2000)) load(('f()'):rep(2000) .. '+') end",
                    "local text = 'return function() end --' .. ('-'):rep(100000)\n"
                    "for i = 1, 200 do load(text)() end");
  for (; *releasing; releasing++)
    cr_expect(run_program_with_memory_limit(*releasing) == 0, "%s", *releasing);
}

static void start_unwind_once(void *has_unwound, const sonde_event *event, sonde_value) {
  if (!*(bool *)has_unwound) cr_assert(sonde_event_unwind(event, nullptr, nullptr) == SONDE_OK);
  *(bool *)has_unwound = true;
}

static sonde_decision request_reentry(void *, const sonde_event *, void *, sonde_value *) {
  return SONDE_REENTER;
}

Test(lua_tools, reentered_body_allocates_new_cells_for_captured_parameters) {
  FOR_EACH_MODE(mode) {
    host embedder = host_open(&sonde_lua, SONDE_STRINGS(mode));
    bool has_unwound = false;
    sonde_listener listener = {
        .on_exit = start_unwind_once, .on_unwind = request_reentry, .data = &has_unwound};
    cr_assert(sonde_attach_listener(sonde_engine_instrumenter(embedder.engine),
                                    &(sonde_filter){.tags = SONDE_TAG_ROOT_BODY}, &listener,
                                    nullptr, nullptr) == SONDE_OK);
    cr_assert(host_run(&embedder, "local getters = {}\n"
                                  "local function f(n)\n"
                                  "  n = n + 1\n"
                                  "  getters[#getters + 1] = function() return n end\n"
                                  "end\n"
                                  "f(1) print(getters[1](), getters[2]())") == SONDE_OK,
              "%s", sonde_error_message(&embedder.error));
    assert_string_equal(read_stream(embedder.out), "2\t3\n");
    host_close(&embedder);
  }
}

typedef struct stack_range {
  uintptr_t lowest, highest;
} stack_range;

static void record_stack_address(void *data, const sonde_event *) {
  stack_range *self = data;
  uintptr_t address = (uintptr_t)__builtin_frame_address(0);
  if (address < self->lowest) self->lowest = address;
  if (address > self->highest) self->highest = address;
}

Test(lua_tools, tail_calls_run_in_constant_space_under_listeners) {
  FOR_EACH_MODE(mode) {
    host embedder = host_open(&sonde_lua, SONDE_STRINGS(mode));
    sonde_instrumenter *instrumenter = sonde_engine_instrumenter(embedder.engine);
    stack_range range = {.lowest = UINTPTR_MAX};
    sonde_listener sites = {.on_enter = record_stack_address, .data = &range};
    sonde_call_listener calls = {.on_call = record_stack_address, .data = &range};
    cr_assert(sonde_attach_listener(instrumenter, &(sonde_filter){}, &sites, nullptr, nullptr) ==
              SONDE_OK);
    cr_assert(sonde_attach_call_listener(instrumenter, nullptr, &calls, nullptr, nullptr) ==
              SONDE_OK);
    cr_assert(host_run(&embedder,
                       "local function down(n) if n > 0 then return down(n - 1) end end\n"
                       "down(100000)") == SONDE_OK);
    cr_assert(range.lowest < range.highest && range.highest - range.lowest < 64000);
    host_close(&embedder);
  }
}

// A traversal that recursed once per list item would overflow the 512 KiB stack.
Test(lua_tools, long_node_lists_do_not_overflow_c_stack_when_probed_or_dumped) {
  file_write(
      "main.lua",
      "for _, text in ipairs {('n = n + 1 '):rep(100000), 'n = #{' .. ('n,'):rep(100000) .. '}',\n"
      "                       'n = n' .. ('+n'):rep(9999)} do\n"
      "  local chunk = load(string.dump(load('local n = 1 ' .. text .. ' return n')))\n"
      "  for _ = 1, 10 do chunk() end\n"
      "  print(chunk())\n"
      "end");
  process_result run =
      RUN_COMMAND("sh", "-c",
                  "ulimit -s 512 && " SONDE_PROGRAM " run --compiler=eager --coverage=out.info "
                  "--dump=out --dump.format=text main.lua");
  cr_assert(run.status == 0, "%s", run.err);
  assert_string_equal(run.out, "100001\n100000\n10000\n");
}
