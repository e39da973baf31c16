cmake_minimum_required(VERSION 4.4)
project(sonde VERSION 0.2.0 DESCRIPTION "Instrumentation and a compiler for AST interpreters"
  LANGUAGES C)

option(SONDE_COMPILER "Build the compiled tier, if LLVM 22 and clang 22 are installed" ON)
option(SONDE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SONDE_FUZZ "Build the libFuzzer targets, with clang" OFF)
option(SONDE_WERROR "Treat warnings as errors" OFF)
set(SONDE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=: address,undefined or thread")

if(NOT (CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 16) AND
    NOT (CMAKE_C_COMPILER_ID STREQUAL Clang AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
  message(FATAL_ERROR "Sonde requires GCC 16 or clang 22, but CMAKE_C_COMPILER "
    "(${CMAKE_C_COMPILER}) is ${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
# Assertions stay enabled. Debian 12's Valgrind aborts on some forms of DWARF 5.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -gdwarf-4")
set(CMAKE_POSITION_INDEPENDENT_CODE ON) # the shared libraries are made of the same objects
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Contraction is off so that both tiers round alike.
set(SONDE_FLAGS -D_GNU_SOURCE -ffp-contract=off -fno-math-errno -fno-semantic-interposition
  -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wundef -Wvla)
if(SONDE_WERROR)
  list(APPEND SONDE_FLAGS -Werror)
endif()
add_compile_options(${SONDE_FLAGS})
set(SONDE_NODE_FLAGS ${SONDE_FLAGS})
if(SONDE_SANITIZE)
  set(SONDE_SANITIZER_FLAGS
    -fsanitize=${SONDE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  if(CMAKE_C_COMPILER_ID STREQUAL Clang)
    # This check reads the bytes before a function, and compiled code may start a page.
    list(APPEND SONDE_SANITIZER_FLAGS -fno-sanitize=function)
  endif()
  add_compile_options(${SONDE_SANITIZER_FLAGS})
  add_link_options(${SONDE_SANITIZER_FLAGS})
  # Checks for undefined behaviour are written into the bitcode itself, where the compiler would
  # copy them. A build without the compiled tier runs those checks on the node files.
  string(REGEX MATCH "address|thread" sanitizer ${SONDE_SANITIZE})
  if(sanitizer)
    list(APPEND SONDE_NODE_FLAGS -fsanitize=${sanitizer} -fno-omit-frame-pointer)
  endif()
endif()
if(SONDE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_library(SONDE_FCONTEXT libboost_context.a REQUIRED)
# libffi is linked statically if possible, because each shared library slows down start-up.
find_library(SONDE_FFI_LIBRARY NAMES libffi_pic.a ffi REQUIRED)
find_path(SONDE_UTHASH uthash.h REQUIRED)
include(cmake/SondeFindLLVM.cmake)
include(cmake/SondeNodes.cmake)

# sonde_add_public_headers(TARGET DIRECTORY...)
#
# Adds DIRECTORY/sonde/*.h to TARGET's header file set, which also puts DIRECTORY on the include path
# of TARGET and of its users.
function(sonde_add_public_headers target)
  foreach(directory IN LISTS ARGN)
    file(GLOB headers CONFIGURE_DEPENDS ${directory}/sonde/*.h)
    target_sources(${target} PUBLIC FILE_SET HEADERS BASE_DIRS ${directory} FILES ${headers})
  endforeach()
endfunction()

# Only libsonde and the worker see the whole tree. Everything else sees include/.
add_library(sonde STATIC)
sonde_add_public_headers(sonde include)
target_include_directories(sonde PRIVATE . ${SONDE_UTHASH})
target_compile_features(sonde PUBLIC c_std_23)
target_link_libraries(sonde PUBLIC Threads::Threads m PRIVATE ${SONDE_FCONTEXT} ${SONDE_FFI_LIBRARY})
file(GLOB sources CONFIGURE_DEPENDS ast/*.c instrument/*.c runtime/*.c)
file(GLOB nodes CONFIGURE_DEPENDS instrument/probe_execute.c runtime/activation.c runtime/loop.c)
list(REMOVE_ITEM sources ${nodes})
target_sources(sonde PRIVATE ${sources})
add_subdirectory(compiler)
sonde_add_nodes(sonde MODULE sonde__core_module SOURCES ${nodes})

# A --tool library resolves Sonde's functions against the program, which must export them all.
function(sonde_export_api program)
  target_link_libraries(${program} PRIVATE sonde)
  target_sources(${program} PRIVATE $<TARGET_OBJECTS:sonde>)
  target_link_options(${program} PRIVATE LINKER:--export-dynamic-symbol=sonde_*)
endfunction()

add_subdirectory(languages/tiny)
add_subdirectory(languages/lua)
add_subdirectory(tools)
add_subdirectory(languages/lua/host)
add_subdirectory(languages/lua/host/audit)

# The target names of find_package, for a project that builds Sonde as a subproject.
foreach(suffix "" _static)
  add_library(Sonde::sonde${suffix} ALIAS sonde)
  add_library(Sonde::lua${suffix} ALIAS sonde-lua)
  add_library(Sonde::tools${suffix} ALIAS sonde-launcher)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT SONDE_SANITIZE)
  include(cmake/SondePackage.cmake)
endif()
if(SONDE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
