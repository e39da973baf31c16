// Runs tests/lua/scripts/*.lua. Each script checks its results with `assert`, and prints only "ok".
#include "tests/support/support.h"
#include <glob.h>
#include <stdlib.h>

TestSuite(lua_scripts, .init = enter_temp_directory, .fini = remove_temp_directory);

// Runs `command` once per script. `command` ends with two nullptr entries, the first of which is
// replaced with the script's path.
static void run_scripts(const char **command, bool should_skip_heavy) {
  size_t last = 0;
  while (command[last]) last++;
  setenv("LUA_PATH", SONDE_SOURCE_DIR "/tests/lua/?.lua;;", 1);
  setenv("LUA_CPATH", SONDE_TEST_MODULES "/?.so;;", 1);
  glob_t scripts;
  cr_assert(glob(SONDE_SOURCE_DIR "/tests/lua/scripts/*.lua", 0, nullptr, &scripts) == 0);
  for (size_t i = 0; i < scripts.gl_pathc; i++) {
    const char *path = command[last] = scripts.gl_pathv[i];
    if (should_skip_heavy && strstr(basename(path), "heavy")) continue;
    process_result run = process_run(command, nullptr);
    cr_expect(run.status == 0 && strcmp(run.out, "ok\n") == 0 && !run.err[0],
              "%s exited with status %d:\n%s%s", path, run.status, run.out, run.err);
  }
  globfree(&scripts);
}

static void run_scripts_in_sonde(const char *mode, bool should_skip_heavy) {
  run_scripts((const char *[]){SONDE_PROGRAM, "run", mode, nullptr, nullptr}, should_skip_heavy);
}

Test(lua_scripts, pass_in_reference_lua) {
  run_scripts((const char *[]){"lua5.4", nullptr, nullptr}, false);
}

Test(lua_scripts, pass_in_interpreter) {
  run_scripts_in_sonde("--compiler=off", false);
}

Test(lua_scripts, pass_with_background_compilation) {
  run_scripts_in_sonde("--compiler=on", false);
}

Test(lua_scripts, pass_with_eager_compilation) {
  run_scripts_in_sonde("--compiler=eager", false);
}

Test(lua_scripts, pass_with_coverage_probes) {
  // Exclude the files from os.tmpname: the scripts rewrite and delete them, which causes coverage
  // warnings.
  run_scripts((const char *[]){SONDE_PROGRAM, "run", "--coverage=out.info",
                               "--coverage.exclude=/tmp/lua_*", nullptr, nullptr},
              false);
}

Test(lua_scripts, pass_with_gc_after_every_allocation) {
  setenv("SONDE_LUA_GC_STRESS", "1", 1);
  run_scripts_in_sonde("--compiler=off", true);
}
