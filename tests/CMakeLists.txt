# Every C file below this directory goes into one Criterion program, which runs each test in a process
# of its own. To run a few: ctest --preset default -R '^coverage/'
find_package(PkgConfig)
if(PkgConfig_FOUND)
  pkg_check_modules(CRITERION IMPORTED_TARGET criterion)
endif()
if(NOT CRITERION_FOUND)
  message(FATAL_ERROR "The tests need pkg-config and Criterion. -DSONDE_TESTS=OFF leaves them out.")
endif()

add_library(sonde-toy STATIC support/toy/language.c)
target_link_libraries(sonde-toy PUBLIC sonde)
sonde_add_nodes(sonde-toy MODULE toy_module SOURCES support/toy/nodes.c)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/support/(inlined|toy|plugins)/")
list(FILTER sources EXCLUDE REGEX "/tests/(lua/module|hosts/api_host|hosts/exec_programs|hosts/scripted_host|fuzz)/")
if(NOT SONDE_HAS_COMPILER)
  list(FILTER sources EXCLUDE REGEX "/compiler/(differential|dumps|failure_policy|fork_lock|hooks|lua_nodes|tiers|unwind_info|workers)\\.c$")
endif()
add_executable(sonde-tests ${sources})
target_include_directories(sonde-tests PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(sonde-tests SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
target_compile_definitions(sonde-tests PRIVATE
  SONDE_PROGRAM="$<TARGET_FILE:sonde-cli>" SONDE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(sonde-tests PRIVATE sonde-launcher
  sonde-coverage sonde-limits sonde-profile sonde-lua sonde-tiny sonde-toy PkgConfig::CRITERION)
target_link_libraries(sonde-tests PRIVATE sonde-debug sonde-script)
sonde_add_nodes(sonde-tests MODULE listeners_module SOURCES support/inlined/listeners.c)
add_dependencies(sonde-tests sonde-cli)
target_compile_definitions(sonde-tests PRIVATE SONDE_LUA_PROGRAM="$<TARGET_FILE:sonde-lua-cli>")
if(SONDE_HAS_COMPILER)
  target_compile_definitions(sonde-tests PRIVATE SONDE_WORKER="$<TARGET_FILE:sonde-compiler>")
endif()

# See support/allocator.h.
foreach(function malloc calloc realloc reallocarray strdup mprotect)
  target_link_options(sonde-tests PRIVATE LINKER:--wrap=${function})
endforeach()

# Libraries for --tool: the example, and two that must be refused.
foreach(name empty outdated)
  add_library(${name}-tool MODULE support/plugins/${name}.c)
  target_include_directories(${name}-tool PRIVATE ${PROJECT_SOURCE_DIR}/include)
endforeach()
target_compile_definitions(sonde-tests PRIVATE SONDE_EXAMPLE_TOOL="$<TARGET_FILE:hotlines>"
  SONDE_EMPTY_TOOL="$<TARGET_FILE:empty-tool>" SONDE_OUTDATED_TOOL="$<TARGET_FILE:outdated-tool>")
add_dependencies(sonde-tests hotlines empty-tool outdated-tool)

# A Lua C module. lua5.4 loads it too, so it is built without sanitizers.
file(GLOB sources CONFIGURE_DEPENDS lua/module/*.c)
add_library(capi MODULE ${sources})
set_target_properties(capi PROPERTIES PREFIX "")
target_include_directories(capi SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
target_link_libraries(capi PRIVATE m)
target_compile_options(capi PRIVATE -fno-sanitize=all)
target_link_options(capi PRIVATE -fno-sanitize=all)
target_compile_definitions(sonde-tests PRIVATE SONDE_TEST_MODULES="$<TARGET_FILE_DIR:capi>")
add_dependencies(sonde-tests capi)

# A Lua C module that ends, forks and signals the process. lua5.4 loads it too.
add_library(process_control MODULE support/plugins/process_control.c)
set_target_properties(process_control PROPERTIES PREFIX "")
target_include_directories(process_control SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
target_compile_options(process_control PRIVATE -fno-sanitize=all)
target_link_options(process_control PRIVATE -fno-sanitize=all)
add_dependencies(sonde-tests process_control)

add_subdirectory(fuzz)
add_subdirectory(hosts/scripted_host)
add_subdirectory(hosts/exec_programs)
add_subdirectory(hosts/api_host)

# A test that starts threads says so in its name or its suite's. Only those run under ThreadSanitizer.
set(selection ".+")
if(SONDE_SANITIZE STREQUAL thread)
  set(selection ".*(thread|concurren|stress).*")
endif()
# Criterion reports a test as passed before a leak or a data race changes its exit status.
discover_tests(COMMAND sonde-tests DISCOVERY_ARGS --list-names DISCOVERY_MATCH "^(${selection})$"
  TEST_NAME "\\1" TEST_ARGS --filter "\\1"
  TEST_PROPERTIES TIMEOUT 600 FAIL_REGULAR_EXPRESSION "SUMMARY: [A-Za-z]+Sanitizer|Tested: 0 ")
