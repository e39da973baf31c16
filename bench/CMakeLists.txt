# The executables that probes.py runs.
add_executable(sonde-bench-instrument instrument/measure.c)
target_link_libraries(sonde-bench-instrument PRIVATE sonde-lua)
sonde_add_nodes(sonde-bench-instrument MODULE inlined_module SOURCES instrument/inlined.c)
if(TARGET sonde-compiler)
  add_dependencies(sonde-bench-instrument sonde-compiler)
endif()

add_library(emptyhook MODULE instrument/emptyhook.c)
target_include_directories(emptyhook SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
set_target_properties(emptyhook PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# One embedding benchmark, linked against Sonde and against the reference Lua library.
add_executable(sonde-bench-embed embedding/main.c embedding/sonde.c)
target_link_libraries(sonde-bench-embed PRIVATE sonde-lua)
find_library(SONDE_STOCK_LUA lua5.4)
if(SONDE_STOCK_LUA)
  add_executable(stock-bench-embed embedding/main.c embedding/stock.c)
  target_include_directories(stock-bench-embed SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
  target_link_libraries(stock-bench-embed PRIVATE ${SONDE_STOCK_LUA})

  # The executable that hosts.py runs with each liblua5.4.so.0.
  add_executable(bench-host hosts/main.c)
  target_include_directories(bench-host SYSTEM PRIVATE ${SONDE_LUA_HEADERS})
  target_link_libraries(bench-host PRIVATE ${SONDE_STOCK_LUA})
endif()

# The executable that debugger.py runs.
add_executable(sonde-bench-debug debug/measure.c)
target_link_libraries(sonde-bench-debug PRIVATE sonde-debug sonde-lua)
if(TARGET sonde-compiler)
  add_dependencies(sonde-bench-debug sonde-compiler)
endif()
