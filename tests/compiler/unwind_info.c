// Tests that native backtraces unwind through compiled frames.
#include "tests/compiler/support.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <sonde/lua.h>

// `inner` and `outer` are compiled separately, because calls through pcall are not inlined.
static const char program[] = "local function inner(n)\n"
                              "  os.getenv('HOME')\n"
                              "end\n"
                              "local function outer(n) pcall(inner, n) end\n"
                              "for n = 1, 10 do pcall(outer, n) end";

// Stores in `*data` the number of return addresses in the current backtrace that belong to no
// loaded object, which is the number of compiled frames.
static void count_compiled_frames(void *data, const sonde_event *) {
  void *frames[256];
  int *compiled_frame_count = data;
  *compiled_frame_count = 0;
  for (int i = backtrace(frames, 256); i-- > 0;) {
    Dl_info object;
    if (!dladdr(frames[i], &object)) ++*compiled_frame_count;
  }
}

Test(unwind_info, backtrace_passes_through_compiled_frames) {
  host self = host_open(&sonde_lua, SONDE_STRINGS("--compiler=eager"));
  int compiled_frame_count = 0;
  sonde_filter filter = {.tags = SONDE_TAG_STATEMENT};
  sonde_listener listener = {.on_enter = count_compiled_frames, .data = &compiled_frame_count};
  cr_assert(sonde_attach_listener(sonde_engine_instrumenter(self.engine), &filter, &listener,
                                  nullptr, nullptr) == SONDE_OK);
  cr_assert(host_run(&self, program) == SONDE_OK);
  // Without unwind information, the backtrace ends at the first compiled frame.
  cr_assert_geq(compiled_frame_count, 2);
  host_close(&self);
}

Test(unwind_info, gdb_names_compiled_frames) {
  process_result run = RUN_COMMAND("gdb", "-batch", "-nx", "-ex", "break builtin_os_getenv", "-ex",
                                   "ignore 1 9", "-ex", "run", "-ex", "backtrace", "--args",
                                   SONDE_PROGRAM, "run", "--compiler=eager", "-e", program);
  assert_contains(run.out, " in inner ((command line):1) ()");
  assert_contains(run.out, " in outer ((command line):4) ()");
}
