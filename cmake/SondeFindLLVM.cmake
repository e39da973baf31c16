# Sets SONDE_HAS_COMPILER, and prints the reason if the compiled tier is disabled.
set(SONDE_HAS_COMPILER OFF)
if(NOT SONDE_COMPILER)
  message(NOTICE "Sonde: no compiled tier, since SONDE_COMPILER is off. Everything is interpreted.")
  return()
endif()

set(llvm_home /usr/lib/llvm-22)
find_program(SONDE_CLANG clang-22)
find_path(SONDE_LLVM_INCLUDE llvm-c/Orc.h HINTS ${llvm_home}/include)
find_library(SONDE_LLVM_LIBRARY LLVM-22 HINTS ${llvm_home}/lib)
if(SONDE_CLANG AND SONDE_LLVM_INCLUDE AND SONDE_LLVM_LIBRARY)
  set(SONDE_HAS_COMPILER ON)
else()
  message(NOTICE "Sonde: no compiled tier, since clang 22 or LLVM 22's headers and library are "
    "missing (Debian: clang-22, llvm-22-dev). Everything is interpreted.")
endif()
