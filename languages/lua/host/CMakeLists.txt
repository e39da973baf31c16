# The replacements for stock Lua's library and executable, in which Lua meets the tools.

# Link this directly into a program or library: an object library does not propagate its object.
add_library(sonde-lua-provider OBJECT provider.c)
target_link_libraries(sonde-lua-provider PUBLIC sonde-launcher sonde-lua)
target_link_libraries(sonde-cli PRIVATE sonde-lua-provider)

add_subdirectory(executable)

# liblua5.4.so.0. It has no unversioned link, because programs are built against stock Lua.
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/replacement.map)
add_library(sonde-lua-replacement MODULE $<TARGET_OBJECTS:sonde>)
target_link_libraries(sonde-lua-replacement PRIVATE sonde-lua-provider)
set_target_properties(sonde-lua-replacement PROPERTIES
  OUTPUT_NAME lua5.4 SUFFIX .so.0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sonde
  LINK_DEPENDS ${version_script} SKIP_BUILD_RPATH ON)
# The library is never unloaded, because its threads and exit handlers outlive `dlclose`. Its own
# references bind to its own definitions, even if the process contains another Lua.
target_link_options(sonde-lua-replacement PRIVATE
  LINKER:-soname,liblua5.4.so.0,--version-script=${version_script}
  LINKER:-z,nodelete,-z,pack-relative-relocs,-Bsymbolic,--as-needed)
# Debian compiles Jansson's archive for executables, so its reference to `stdin` cannot be linked into
# a shared library. The shared Jansson would add json_* names to the host's lookup scope.
if(SONDE_JANSSON MATCHES "\\.a$")
  add_custom_command(OUTPUT jansson.o DEPENDS ${SONDE_JANSSON} VERBATIM
    COMMAND ${CMAKE_LINKER} -r -o jansson.o --whole-archive ${SONDE_JANSSON}
    COMMAND ${CMAKE_OBJCOPY} --redefine-sym stdin=sonde__jansson_stdin jansson.o)
  target_sources(sonde-lua-replacement PRIVATE jansson_stdin.c ${CMAKE_CURRENT_BINARY_DIR}/jansson.o)
endif()
if(NOT SONDE_SANITIZE)
  target_link_options(sonde-lua-replacement PRIVATE LINKER:--no-undefined)
endif()
if(SONDE_HAS_COMPILER)
  add_custom_command(TARGET sonde-lua-replacement POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -E create_symlink ../../sonde-compiler
      $<TARGET_FILE_DIR:sonde-lua-replacement>/sonde-compiler)
endif()
