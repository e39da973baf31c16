# sonde-lua: the command line of lua5.4. Like `sonde`, it links Sonde statically, and exports
# the API to --tool libraries.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(sonde-lua-cli ${sources})
set_target_properties(sonde-lua-cli PROPERTIES OUTPUT_NAME sonde-lua)
target_compile_definitions(sonde-lua-cli PRIVATE SONDE_VERSION="${PROJECT_VERSION}")
target_include_directories(sonde-lua-cli PRIVATE
  ${PROJECT_SOURCE_DIR}/languages/lua ${PROJECT_SOURCE_DIR}/tools/cli ${PROJECT_SOURCE_DIR}/tools/console)
target_include_directories(sonde-lua-cli SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
target_link_libraries(sonde-lua-cli PRIVATE sonde-lua-provider)
sonde_export_api(sonde-lua-cli)
target_link_options(sonde-lua-cli PRIVATE LINKER:-z,pack-relative-relocs) # fewer pages to read at start-up
if(TARGET sonde-compiler)
  add_dependencies(sonde-lua-cli sonde-compiler)
endif()
add_dependencies(sonde-cli sonde-lua-cli) # `sonde run` names it in `arg`
