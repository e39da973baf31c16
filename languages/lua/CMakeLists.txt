# Only the headers: C modules were compiled against them, and Sonde implements what they declare.
find_path(SONDE_LUA_HEADERS lauxlib.h PATH_SUFFIXES lua5.4 lua54 lua-5.4 REQUIRED)

add_library(sonde-lua STATIC)
sonde_add_public_headers(sonde-lua include)
target_include_directories(sonde-lua PRIVATE .)
target_include_directories(sonde-lua SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
target_link_libraries(sonde-lua PUBLIC sonde)
file(GLOB sources CONFIGURE_DEPENDS *.c core/*.c parser/*.c library/*.c api/*.c tooling/*.c)
file(GLOB nodes CONFIGURE_DEPENDS nodes/*.c)
target_sources(sonde-lua PRIVATE ${sources})
sonde_add_nodes(sonde-lua MODULE sl_module SOURCES ${nodes})

# Modules find the C API in the program, so a program that links Lua keeps and exports all of it.
# Naming one function of each file in api/ makes the linker take that file.
foreach(function lua_arith lua_callk lua_getinfo lua_gettop lua_newstate lua_resume lua_type lua_version
    luaL_buffinit luaL_error luaL_ref)
  target_link_options(sonde-lua INTERFACE LINKER:--undefined=${function})
endforeach()
target_link_options(sonde-lua INTERFACE LINKER:--export-dynamic-symbol=lua*)
