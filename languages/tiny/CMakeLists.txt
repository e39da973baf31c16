file(GLOB parser CONFIGURE_DEPENDS parser/*.c)
add_library(sonde-tiny STATIC inspect.c language.c natives.c strings.c ${parser})
target_sources(sonde-tiny PUBLIC FILE_SET HEADERS BASE_DIRS include FILES include/sonde/tiny.h)
target_link_libraries(sonde-tiny PUBLIC sonde)

# Node files are also compiled to bitcode. The JIT compiler needs no other support from a language.
sonde_add_nodes(sonde-tiny MODULE tiny_module SOURCES nodes.c)
