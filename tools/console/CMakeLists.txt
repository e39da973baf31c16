# Link libedit statically if possible: loading four more shared libraries would slow every startup.
find_library(SONDE_EDIT NAMES libedit.a edit REQUIRED)
set(edit ${SONDE_EDIT})
if(SONDE_EDIT MATCHES "\\.a$")
  foreach(name tinfo bsd md)
    find_library(SONDE_EDIT_${name} NAMES lib${name}.a ${name} REQUIRED)
    list(APPEND edit ${SONDE_EDIT_${name}})
  endforeach()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(sonde-console STATIC ${sources})
sonde_add_public_headers(sonde-console include)
target_link_libraries(sonde-console PUBLIC sonde PRIVATE sonde-debug sonde-tool-common ${edit})
