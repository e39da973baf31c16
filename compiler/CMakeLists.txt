# The host does not depend on LLVM, and can dump trees without a worker.
file(GLOB host CONFIGURE_DEPENDS *.c dump/*.c)
target_sources(sonde PRIVATE ${host})
include(GNUInstallDirs)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_BINDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
  OUTPUT_VARIABLE lib_to_bin)
target_compile_definitions(sonde PRIVATE SONDE_LIB_TO_BIN="${lib_to_bin}")
if(NOT SONDE_HAS_COMPILER)
  return()
endif()

# Only sonde-compiler and sonde-embed link LLVM. The worker defines malloc, so they are built
# without the sanitizers that intercept it.
add_library(sonde-llvm INTERFACE)
target_include_directories(sonde-llvm SYSTEM INTERFACE ${SONDE_LLVM_INCLUDE} ${SONDE_UTHASH})
target_include_directories(sonde-llvm INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(sonde-llvm INTERFACE ${SONDE_LLVM_LIBRARY})
if(SONDE_SANITIZE)
  target_compile_options(sonde-llvm INTERFACE -fno-sanitize=address,thread,pointer-overflow)
  target_link_options(sonde-llvm INTERFACE -fno-sanitize=address,thread)
endif()

file(GLOB worker CONFIGURE_DEPENDS worker/*.c)
list(FILTER worker EXCLUDE REGEX "/embed\\.c$")
add_executable(sonde-compiler ${worker} dump/graph_encoder.c ../ast/array.c)
set_target_properties(sonde-compiler PROPERTIES ENABLE_EXPORTS ON) # so that LLVM uses its malloc
target_link_libraries(sonde-compiler PRIVATE sonde-llvm m)
add_dependencies(sonde sonde-compiler)

add_executable(sonde-embed worker/embed.c ../ast/array.c)
target_link_libraries(sonde-embed PRIVATE sonde-llvm)
add_executable(Sonde::embed ALIAS sonde-embed)
add_executable(Sonde::compiler ALIAS sonde-compiler)
