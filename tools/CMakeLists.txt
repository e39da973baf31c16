# The common tool library, one library per tool, and the `sonde` executable that links them all.
file(GLOB sources CONFIGURE_DEPENDS common/*.c)
add_library(sonde-tool-common STATIC ${sources})
sonde_add_public_headers(sonde-tool-common common/include)
target_include_directories(sonde-tool-common PUBLIC common PRIVATE exec/include)
target_link_libraries(sonde-tool-common PUBLIC sonde)

file(GLOB sources CONFIGURE_DEPENDS coverage/*.c)
add_library(sonde-coverage STATIC ${sources})
sonde_add_public_headers(sonde-coverage coverage/include common/include)
target_link_libraries(sonde-coverage PUBLIC sonde PRIVATE sonde-tool-common)

# zlib and Jansson are linked statically if possible, because shared libraries slow down start-up.
find_library(SONDE_ZLIB NAMES libz.a z REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS profile/*.c)
add_library(sonde-profile STATIC ${sources})
sonde_add_public_headers(sonde-profile profile/include common/include)
target_link_libraries(sonde-profile PUBLIC sonde PRIVATE sonde-tool-common ${SONDE_ZLIB})

add_library(sonde-limits STATIC limits/limits.c)
sonde_add_public_headers(sonde-limits limits/include)
target_link_libraries(sonde-limits PUBLIC sonde PRIVATE sonde-tool-common)

file(GLOB sources CONFIGURE_DEPENDS script/*.c)
add_library(sonde-script STATIC ${sources})
sonde_add_public_headers(sonde-script script/include common/include)
target_link_libraries(sonde-script PUBLIC sonde PRIVATE sonde-tool-common)

find_library(SONDE_JANSSON NAMES libjansson.a jansson REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS merge/*.c)
add_library(sonde-merge STATIC ${sources})
target_include_directories(sonde-merge PUBLIC merge)
target_link_libraries(sonde-merge PUBLIC sonde
  PRIVATE sonde-coverage sonde-profile sonde-tool-common ${SONDE_JANSSON})
# A recording sums the processes of a run with the readers of `merge`.
target_link_libraries(sonde-tool-common PRIVATE sonde-merge)

add_subdirectory(debug)
add_subdirectory(dap)
add_subdirectory(console)

set(tools sonde-tool-common sonde-coverage sonde-profile sonde-limits sonde-script sonde-merge)
list(APPEND tools sonde-debug sonde-dap sonde-console)
# The conformance check is part of the launcher library, because both depend on every tool.
file(GLOB sources CONFIGURE_DEPENDS cli/*.c conformance/*.c exec/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(sonde-launcher STATIC ${sources})
sonde_add_public_headers(sonde-launcher cli/include conformance/include exec/include)
target_link_libraries(sonde-launcher PUBLIC ${tools})

# The libraries that are combined into the installed libsonde-tools.
set(SONDE_TOOL_LIBRARIES sonde-launcher ${tools} PARENT_SCOPE)
set(SONDE_TOOL_SYSTEM_LIBRARIES edit jansson z PARENT_SCOPE)

add_executable(sonde-cli cli/main.c)
set_target_properties(sonde-cli PROPERTIES OUTPUT_NAME sonde)
target_compile_definitions(sonde-cli PRIVATE SONDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(sonde-cli PRIVATE sonde-launcher sonde-lua sonde-tiny)
sonde_export_api(sonde-cli)
if(TARGET sonde-compiler)
  add_dependencies(sonde-cli sonde-compiler)
endif()
