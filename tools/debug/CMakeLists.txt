add_library(sonde-debug STATIC
  arrival.c breakpoints.c hits.c names.c session.c show.c stepping.c stop.c targets.c
  unwinding.c values.c)
target_include_directories(sonde-debug PUBLIC include PRIVATE ${SONDE_UTHASH})
target_link_libraries(sonde-debug PUBLIC sonde)
