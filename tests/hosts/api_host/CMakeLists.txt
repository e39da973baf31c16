# Hosts that are built against stock Lua, and together call every function of the C API; see ../api.c.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(api-host ${sources})
target_include_directories(api-host SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
target_link_libraries(api-host PRIVATE ${SONDE_STOCK_LUA} Threads::Threads)

# The C compiler's driver also compiles C++, so the project need not enable that language.
set(cpp_host ${PROJECT_BINARY_DIR}/cpp-host)
add_custom_command(OUTPUT ${cpp_host} DEPENDS cpp_host.cpp VERBATIM
  COMMAND ${CMAKE_C_COMPILER} -std=c++23 ${SONDE_SANITIZER_FLAGS} -isystem ${SONDE_LUA_HEADERS}
    ${CMAKE_CURRENT_SOURCE_DIR}/cpp_host.cpp -o ${cpp_host} ${SONDE_STOCK_LUA} -lstdc++)
add_custom_target(api-cpp-host DEPENDS ${cpp_host})

add_dependencies(sonde-tests api-host api-cpp-host)
target_compile_definitions(sonde-tests PRIVATE
  SONDE_API_HOST="$<TARGET_FILE:api-host>" SONDE_CPP_HOST="${cpp_host}")
