// Tests each tool in a host that has many short-lived states, on several threads.
#include "tests/debug/dap_client.h"
#include "tests/hosts/library_support.h"
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static void set_up_tool_test(void) {
  set_up_library_test();
  file_write("main.lua", "local function create_table()\n"
                         "  return {}\n"
                         "end\n"
                         "create_table()\n");
  file_write("count.lua", "local count = 0\n"
                          "on('enter', 'function=create_table', function() count = count + 1 end)\n"
                          "on('close', '', function() io.stderr:write(count) end)");
}

TestSuite(library_tools, .init = set_up_tool_test, .fini = remove_temp_directory);

static process_result run_host(const char *options, const char *commands) {
  return assert_success(run_with_replacement(SONDE_LINKED_HOST, options, commands));
}

// Returns the sum of the column `index` over the nodes of the function `name` in a JSON profile.
static json_int_t sum_column(const char *path, const char *name, size_t index) {
  json_t *report = json_load_file(path, 0, nullptr), *nodes = json_object_get(report, "nodes");
  json_int_t sum = 0;
  for (size_t i = 0; i < json_array_size(nodes); i++) {
    const json_t *node = json_array_get(nodes, i);
    const char *query =
        format_string("functions.%lld.name", json_integer_value(json_array_get(node, 1)));
    if (strcmp(query_json(report, query), format_string("'%s'", name)) == 0)
      sum += json_integer_value(json_array_get(node, 3 + index));
  }
  json_decref(report);
  return sum;
}

Test(library_tools, counts_are_exact_on_concurrent_threads) {
  process_result result = run_host(
      "--coverage=out.info --allocations=heap.json --script=count.lua --trace", "threads=25");
  assert_contains(file_read("out.info"), "DA:2,100\n");
  assert_contains(result.err, " 100  create_table");
  assert_contains(result.err, "\n100");
  cr_assert_geq(sum_column("heap.json", "(table)", 1), 100);
  cr_assert_eq(sum_column("heap.json", "(table)", 3), 0);
}

Test(library_tools, profiles_have_one_root_per_thread) {
  file_write("main.lua", "local start = {os.clock()} repeat until os.clock() - start[1] > 0.002");
  run_host("--profile=time.folded --profile.period=100us --trace=calls.folded "
           "--allocations=heap.folded",
           "open file=main.lua states=20");
  for (const char *const *path = SONDE_STRINGS("time.folded", "calls.folded", "heap.folded"); *path;
       path++) {
    assert_contains(file_read(*path), "(thread 1);");
    assert_not_contains(file_read(*path), "(thread 2)");
  }
}

Test(library_tools, limit_applies_to_each_state_on_each_thread) {
  assert_string_equal(run_host("--limit.steps=50 --limit.depth=3", "threads=25").out, "");
  file_write("main.lua", "while true do end");
  const char *output = run_host("--limit.time=1ms", "threads=2").out;
  for (int i = 0; i < 8; i++) {
    output = strstr(output + 1, "the time limit of 1 ms was exceeded");
    cr_assert(output, "only %d states were terminated", i);
  }
}

// The first 500 states fill the bounded caches. A leak shows in both of the following intervals,
// whereas the first sample or compilation, whose time varies, enlarges only one.
Test(library_tools, heap_size_is_independent_of_state_count) {
  file_write("main.lua", repeat_string("list = {list, function() end}; list[2]()\n", 40));
  file_write("count.lua", "on('load', '', function() end)");
  const char *output =
      run_host("--coverage=out.info --profile=time.folded --trace=calls.folded --script=count.lua "
               "--allocations=heap.folded --limit.depth=9 --limit.time=1h --limit.memory=1G",
               "states=500 heap states=500 heap states=500 heap")
          .out;
  char *rest;
  long first_size = strtol(output, &rest, 10), second_size = strtol(rest, &rest, 10);
  long third_size = strtol(rest, nullptr, 10);
  cr_assert(first_size > 0 && third_size > 0, "%s", output);
  cr_assert(second_size - first_size < 64 * 1024 || third_size - second_size < 64 * 1024, "%s",
            output);
}

Test(library_tools, breakpoint_suspends_each_state_and_thread) {
  select_replacement("--dap=dap.sock --dap.wait");
  int pid, status;
  const char *const *arguments =
      SONDE_STRINGS("sh", "-c", "exec \"$0\" states=2 threads=1 2>err", SONDE_LINKED_HOST);
  cr_assert(posix_spawnp(&pid, "sh", nullptr, nullptr, (char *const *)arguments, environ) == 0);
  dap_client client = dap_connect_socket("dap.sock");
  CALL_REQUEST(&client, "initialize", "{}");
  CALL_REQUEST(&client, "attach", "{}");
  CALL_REQUEST(&client, "setBreakpoints",
               "{'source':{'path':'main.lua'},'breakpoints':[{'line':2}]}");
  dap_send_request(&client, "configurationDone", "{}");
  for (int i = 0; i < 6; i++) {
    const char *thread = query_json(dap_wait_for_event(&client, "stopped"), "body.threadId");
    const json_t *stack = CALL_REQUEST(&client, "stackTrace", "{'threadId':%s}", thread);
    assert_string_equal(query_json(stack, "body.stackFrames.0.name"), "'create_table'");
    dap_send_request(&client, "continue",
                     format_string("{'threadId':%s,'singleThread':true}", thread));
  }
  dap_wait_for_event(&client, "terminated");
  dap_close_client(&client);
  cr_assert(waitpid(pid, &status, 0) == pid && status == 0, "%s", file_read("err"));
  cr_assert(access("dap.sock", F_OK) != 0);
}
