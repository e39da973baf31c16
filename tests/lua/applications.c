// Debian's Lua libraries, C modules and applications, which must behave as they do under lua5.4.
#include "tests/lua/reference_lua.h"
#include <stdlib.h>

#define GET_DRIVER_PATH(name) SONDE_SOURCE_DIR "/bench/libraries/" name ".lua"
#define GET_APPLICATION_PATH(name) SONDE_SOURCE_DIR "/tests/lua/applications/" name
#define PENLIGHT "/usr/share/lua/5.1/pl/"

static void set_up_environment(void) {
  enter_temp_directory();
  setenv("LUA_PATH", ";;/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua", 1);
}

TestSuite(lua_applications, .init = set_up_environment, .fini = remove_temp_directory);
TestSuite(slow_lua_applications, .init = set_up_environment, .fini = remove_temp_directory);

// Runs a shell command, in which $LUA stands for `interpreter`.
static process_result run_command_with_interpreter(const char *interpreter, const char *command) {
  setenv("LUA", interpreter, 1);
  return RUN_COMMAND("sh", "-c", command);
}

// Compares `command` under Sonde and lua5.4. The lua5.4 output must contain `expected_output`, so
// that two identical failures do not pass.
static void expect_reference_behavior(const char *command, const char *expected_output,
                                      const char *const *modes) {
  process_result reference = run_command_with_interpreter("lua5.4", command);
  cr_assert(reference.out[0] && strstr(reference.out, expected_output), "%s%s", reference.out,
            reference.err);
  for (; *modes; modes++) {
    const char *mode = *modes;
    expect_same_result(
        run_command_with_interpreter(format_string(SONDE_PROGRAM " run %s", mode), command),
        reference);
    expect_same_result(
        run_command_with_interpreter(
            format_string(SONDE_PROGRAM " run %s --coverage=out.info", mode), command),
        reference);
    assert_contains(file_read("out.info"), "SF:/usr/share/lua/");
  }
}

// Defines two tests. The slow one compiles every function that runs three times, which takes
// minutes for a large application; the other compiles only the hot ones.
#define APPLICATION_TEST(name, command, expected_output)                                    \
  Test(lua_applications, name) {                                                            \
    expect_reference_behavior(command, expected_output,                                     \
                              SONDE_STRINGS("--compiler=off", "--compiler=on",              \
                                            "--compiler=eager --compiler.threshold=3000")); \
  }                                                                                         \
  Test(slow_lua_applications, name) {                                                       \
    expect_reference_behavior(command, expected_output, SONDE_STRINGS("--compiler=eager")); \
  }

APPLICATION_TEST(dkjson_matches_reference_output, "$LUA " GET_DRIVER_PATH("dkjson") " 0.02", "")

APPLICATION_TEST(inspect_matches_reference_output, "$LUA " GET_DRIVER_PATH("inspect") " 0.02", "")

APPLICATION_TEST(luacheck_library_matches_reference_output,
                 "$LUA " GET_DRIVER_PATH("luacheck") " 0.02", "")

APPLICATION_TEST(penlight_matches_reference_output, "$LUA " GET_DRIVER_PATH("penlight") " 0.02", "")

APPLICATION_TEST(lpeg_cjson_and_lfs_match_reference_output,
                 "$LUA " GET_APPLICATION_PATH("modules.lua"), "finished")

APPLICATION_TEST(luasocket_matches_reference_output, "$LUA " GET_APPLICATION_PATH("sockets.lua"),
                 "finished")

APPLICATION_TEST(luacheck_command_matches_reference_output,
                 "$LUA /usr/bin/luacheck --no-color --std=lua51c " PENLIGHT, "warnings")

APPLICATION_TEST(ldoc_matches_reference_output,
                 "rm -rf doc && $LUA /usr/bin/ldoc --testing " PENLIGHT " 2>&1 && ls -R doc && "
                 "cat doc/*/*.html",
                 "pl.stringx")

APPLICATION_TEST(busted_matches_reference_output,
                 "$LUA /usr/bin/busted --output=TAP " GET_APPLICATION_PATH("spec"), "not ok")
