# A host that is built against stock Lua, in two forms: `linked-host` links its code, and
# `plugin-host` loads it with dlopen. The code is in a shared library in both, because an executable
# with a sanitizer's run-time library calls the C library's functions without dynamic linking.
find_library(SONDE_STOCK_LUA lua5.4 REQUIRED)
add_library(scripted-host SHARED commands.c)
target_include_directories(scripted-host SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
target_link_libraries(scripted-host PRIVATE ${SONDE_STOCK_LUA} Threads::Threads)

add_executable(linked-host linked_main.c)
target_link_libraries(linked-host PRIVATE scripted-host)

add_executable(plugin-host plugin_main.c)
target_compile_definitions(plugin-host PRIVATE PLUGIN_PATH="$<TARGET_FILE:scripted-host>")

add_dependencies(sonde-tests linked-host plugin-host scripted-host sonde-lua-replacement)
target_compile_definitions(sonde-tests PRIVATE SONDE_STOCK_LUA="${SONDE_STOCK_LUA}"
  SONDE_LINKED_HOST="$<TARGET_FILE:linked-host>" SONDE_PLUGIN_HOST="$<TARGET_FILE:plugin-host>"
  SONDE_REPLACEMENT_DIRECTORY="$<TARGET_FILE_DIR:sonde-lua-replacement>")
