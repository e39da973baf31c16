add_library(sonde-dap STATIC adapter.c breakpoints.c client.c control.c listener.c output.c
  sockets.c sources.c stops.c variables.c wire.c)
target_include_directories(sonde-dap PUBLIC include PRIVATE ${SONDE_UTHASH})
target_link_libraries(sonde-dap PUBLIC sonde PRIVATE sonde-debug sonde-tool-common ${SONDE_JANSSON})
