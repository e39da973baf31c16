// Tests of coroutines that depend on the kernel or on a tool.
#include "tests/support/support.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

TestSuite(lua_coroutines, .init = enter_temp_directory, .fini = remove_temp_directory);

// Asserts that the number of memory mappings stays below the number of coroutines, whether the
// coroutines are suspended in C functions or have finished. The kernel allows only 65,530 mappings
// per process by default.
static void assert_bounded_mapping_count(void) {
  // This AddressSanitizer check would add mappings of its own for each fiber.
  setenv("ASAN_OPTIONS", "detect_stack_use_after_return=0", 1);
  setenv("LUA_CPATH", SONDE_TEST_MODULES "/?.so", 1);
  process_result result =
      RUN_SONDE("run", "-e",
                "local capi, tasks, count = require 'capi', {}, 8000\n"
                "local function check_mapping_count()\n"
                "  local _, mapping_count = io.open('/proc/self/maps'):read('a'):gsub('\\n', '')\n"
                "  assert(mapping_count < count, mapping_count)\n"
                "end\n"
                "for index = 1, count do\n"
                "  tasks[index] = coroutine.wrap(capi.callk)\n"
                "  tasks[index](1, coroutine.yield)\n"
                "end\n"
                "check_mapping_count()\n"
                "for index = 1, count, 2 do assert(select(4, tasks[index](index)) == index) end\n"
                "check_mapping_count()\n"
                "for index = 1, count, 2 do\n"
                "  tasks[index] = coroutine.wrap(capi.callk)\n"
                "  tasks[index](1, coroutine.yield)\n"
                "end\n"
                "check_mapping_count()");
  cr_assert(result.status == 0, "status %d: %s", result.status, result.err);
}

Test(lua_coroutines, share_mappings_while_suspended_in_c) {
  assert_bounded_mapping_count();
}

// Makes MADV_GUARD_INSTALL fail in this process and its children, as it does before Linux 6.13.
static void simulate_kernel_without_guard_regions(void) {
  constexpr unsigned GUARD_INSTALL_ADVICE = 102;
  struct sock_filter instructions[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, GUARD_INSTALL_ADVICE, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof instructions / sizeof *instructions, instructions};
  cr_assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  cr_assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

Test(lua_coroutines, share_mappings_without_guard_regions) {
  simulate_kernel_without_guard_regions();
  assert_bounded_mapping_count();
}

Test(lua_coroutines, report_the_exit_of_every_frame) {
  file_write("watch.lua",
             "on('return', 'function=wait_for_resume', function()\n"
             "  print(event_function(), event_ending(), event_value(), event_get('text'))\n"
             "end)");
  file_write(
      "program.lua",
      "local function wait_for_resume(text)\n"
      "  local guard <close> = setmetatable({}, {__close = function() print('__close') end})\n"
      "  coroutine.yield()\n"
      "end\n"
      "local tasks, weak_keys = {}, setmetatable({}, {__mode = 'k'})\n"
      "for index = 1, 3 do\n"
      "  tasks[index] = coroutine.create(wait_for_resume)\n"
      "  coroutine.resume(tasks[index], 'xxx' .. index)\n"
      "end\n"
      "coroutine.close(tasks[1])\n"
      "weak_keys[tasks[2]], tasks[2] = true, nil\n"
      "collectgarbage()\n"
      "print(next(weak_keys))");
  FOR_EACH_MODE(mode) {
    process_result result = RUN_SONDE("run", mode, "--script=watch.lua", "program.lua");
    assert_string_equal(result.err, "");
    assert_string_equal(result.out, "__close\n"
                                    "wait_for_resume\tclosed\tnil\txxx1\n"
                                    "wait_for_resume\tstopped\tnil\txxx2\n"
                                    "nil\n"
                                    "wait_for_resume\tstopped\tnil\txxx3\n");
  }
}
