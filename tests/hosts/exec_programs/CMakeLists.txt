# Programs for the tests of `sonde exec`.
set(host_sources ../scripted_host/commands.c ../scripted_host/linked_main.c)
find_library(SONDE_STOCK_LUA_ARCHIVE liblua5.4.a REQUIRED)
cmake_path(GET SONDE_STOCK_LUA PARENT_PATH stock_directory)

# DT_RPATH takes precedence over LD_LIBRARY_PATH.
add_executable(rpath-host ${host_sources})
target_link_libraries(rpath-host PRIVATE ${SONDE_STOCK_LUA})
target_link_options(rpath-host PRIVATE LINKER:--disable-new-dtags,-rpath,${stock_directory})

# A host with a private Lua, whose symbols are neither exported nor in a symbol table.
add_executable(static-host ${host_sources})
target_link_libraries(static-host PRIVATE ${SONDE_STOCK_LUA_ARCHIVE} m)
target_link_options(static-host PRIVATE -s)

foreach(host rpath-host static-host)
  target_include_directories(${host} SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
endforeach()

add_library(thread-storage MODULE thread_storage.c)
add_executable(exit-32-bit exit_32_bit.c)
target_compile_options(exit-32-bit PRIVATE -m32)
target_link_options(exit-32-bit PRIVATE -m32 -pie -nostdlib LINKER:--entry=exit_process)
foreach(target thread-storage exit-32-bit)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endforeach()

set(programs rpath-host static-host thread-storage exit-32-bit)
set_target_properties(${programs} PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} PREFIX "")
add_dependencies(sonde-tests ${programs} sonde-lua-cli)
target_compile_definitions(sonde-tests PRIVATE SONDE_EXEC_PROGRAMS="${CMAKE_CURRENT_BINARY_DIR}")
