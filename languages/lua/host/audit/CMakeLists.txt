# The files with which `sonde exec` substitutes Sonde's Lua; see <sonde/exec.h>.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()
include(GNUInstallDirs)
set(build_directory ${PROJECT_BINARY_DIR}/lib/sonde)
set(install_directory ${CMAKE_INSTALL_LIBDIR}/sonde)

# The auditors are loaded into every process, so they use neither a library nor a sanitizer.
add_library(sonde-audit MODULE audit.c identify.c restart.c system.c)
target_include_directories(sonde-audit PRIVATE ${PROJECT_SOURCE_DIR}/tools/exec/include)
target_compile_options(sonde-audit PRIVATE -fvisibility=hidden)
set_target_properties(sonde-audit PROPERTIES OUTPUT_NAME audit-x86_64)
add_library(sonde-audit-i686 MODULE disabled_auditor.c)
target_compile_options(sonde-audit-i686 PRIVATE -m32)
target_link_options(sonde-audit-i686 PRIVATE -m32)
set_target_properties(sonde-audit-i686 PROPERTIES OUTPUT_NAME audit-i686)
foreach(target sonde-audit sonde-audit-i686)
  target_compile_options(${target} PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all)
  target_link_options(${target} PRIVATE
    -nostdlib -fno-sanitize=all LINKER:--no-undefined,-z,noseparate-code,-z,norelro)
  set_target_properties(${target} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${build_directory})
  add_dependencies(sonde-cli ${target})
endforeach()
install(TARGETS sonde-audit sonde-audit-i686 DESTINATION ${install_directory})

# add_link(NAME BUILD_TARGET INSTALL_TARGET)
#
# Creates the symbolic link NAME in the library directory of the build tree and of an installation.
function(add_link name build_target install_target)
  cmake_path(GET name PARENT_PATH parent)
  file(MAKE_DIRECTORY ${build_directory}/${parent} ${CMAKE_CURRENT_BINARY_DIR}/${parent})
  file(CREATE_LINK ${build_target} ${build_directory}/${name} SYMBOLIC)
  file(CREATE_LINK ${install_target} ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name} DESTINATION ${install_directory}/${parent})
endfunction()

# The other values of ${PLATFORM} in glibc's loader for x86-64.
foreach(platform haswell xeon_phi)
  add_link(audit-${platform}.so audit-x86_64.so audit-x86_64.so)
endforeach()

file(RELATIVE_PATH interpreter ${CMAKE_INSTALL_FULL_LIBDIR}/sonde/bin
  ${CMAKE_INSTALL_FULL_BINDIR}/sonde-lua)
foreach(name lua lua5.4)
  add_link(bin/${name} ../../../sonde-lua ${interpreter})
endforeach()

file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/sonde)
target_compile_definitions(sonde-cli PRIVATE
  SONDE_HAS_AUDITOR SONDE_INSTALLED_LIBRARY_DIRECTORY="${libraries}")
