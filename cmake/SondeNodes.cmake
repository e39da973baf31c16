# Flags that compile a node file to bitcode. Both tiers must round alike. Lifetime markers would merge
# all exits from a scope, and hide from the evaluator which exit was taken. sonde-embed runs the LLVM
# passes. Intrinsics are weak definitions without prototypes.
set(SONDE_BITCODE_FLAGS -std=gnu23 -DSONDE_BITCODE -O2 -fPIC -ffp-contract=off -fno-math-errno -emit-llvm
  -Xclang -disable-lifetime-markers -Xclang -disable-llvm-passes -Wno-missing-prototypes
  CACHE INTERNAL "")

# sonde_add_nodes(TARGET MODULE NAME SOURCES FILE...)
#
# Adds node files to TARGET, and defines the sonde_module NAME. With the compiled tier, the files
# become bitcode, and the object file is made from that, with a copy embedded for the compiler.
# They use TARGET's include directories and definitions, and the flags in SONDE_NODE_FLAGS.
function(sonde_add_nodes target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" MODULE SOURCES)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${arg_MODULE})
  if(NOT TARGET Sonde::embed OR NOT SONDE_CLANG)
    if(TARGET Sonde::embed)
      message(NOTICE "Sonde: ${target} will only be interpreted, since clang-22 is missing.")
    endif()
    file(CONFIGURE OUTPUT ${stem}.c
      CONTENT "#include <sonde/language.h>\nconst sonde_module @arg_MODULE@ = {0};\n" @ONLY)
    target_sources(${target} PRIVATE ${arg_SOURCES} ${stem}.c)
    return()
  endif()

  set(includes "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  set(definitions "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
  set(parts "")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM name)
    list(LENGTH parts number)
    set(part ${stem}.${number}.${name}.bc)
    list(APPEND parts ${part})
    add_custom_command(OUTPUT ${part} DEPENDS ${source} DEPFILE ${part}.d
      COMMAND ${SONDE_CLANG} -gdwarf-4 ${SONDE_NODE_FLAGS} ${SONDE_BITCODE_FLAGS}
        "$<$<BOOL:${includes}>:-I$<JOIN:${includes},;-I>>"
        "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},;-D>>"
        -MD -MF ${part}.d -c ${source} -o ${part}
      COMMENT "Building bitcode ${arg_MODULE}/${name}" COMMAND_EXPAND_LISTS VERBATIM)
  endforeach()
  set(sanitizers ${SONDE_NODE_FLAGS})
  list(FILTER sanitizers INCLUDE REGEX "^-fsanitize")
  add_custom_command(OUTPUT ${stem}.o DEPENDS ${parts} Sonde::embed
    COMMAND Sonde::embed ${arg_MODULE} ${stem}.bc ${parts}
    COMMAND ${SONDE_CLANG} -O2 -gdwarf-4 -fPIC ${sanitizers} -c ${stem}.bc -o ${stem}.o
    COMMENT "Embedding ${arg_MODULE}" VERBATIM)
  target_sources(${target} PRIVATE ${stem}.o)

  # Never built: it adds the node files to the compilation database, for editors and clang-tidy.
  add_library(${arg_MODULE}-sources OBJECT EXCLUDE_FROM_ALL ${arg_SOURCES})
  target_include_directories(${arg_MODULE}-sources PRIVATE ${includes})
  target_compile_definitions(${arg_MODULE}-sources PRIVATE ${definitions})
endfunction()

# sonde_add_worker(PROGRAM)
#
# Copies sonde-compiler to PROGRAM's directory, where Sonde searches for it. Only a program that links the static
# libraries needs this.
function(sonde_add_worker program)
  if(NOT TARGET Sonde::compiler)
    return()
  endif()
  add_custom_command(TARGET ${program} POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:Sonde::compiler> $<TARGET_FILE_DIR:${program}>)
endfunction()
