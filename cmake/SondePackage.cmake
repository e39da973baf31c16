# What `cmake --install` and CPack produce: three libraries, each static and shared, and the headers
# and build rules for languages and tools.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(headers "")
foreach(library sonde sonde-lua ${SONDE_TOOL_LIBRARIES})
  get_property(header_set TARGET ${library} PROPERTY HEADER_SET)
  list(APPEND headers ${header_set})
endforeach()
list(REMOVE_DUPLICATES headers)
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sonde)

# A library exports the names that occur in the public headers, and Lua's own API.
set(exports ${PROJECT_BINARY_DIR}/package/exports.txt)
add_custom_command(OUTPUT ${exports} DEPENDS ${headers}
  COMMAND sh -c "(grep -how 'sonde_[a-z0-9_]*' \"$@\" | sort -u; echo 'lua*') >\"$0\"" ${exports} ${headers}
  COMMENT "Listing the public API" VERBATIM)

# sonde_package(NAME OUTPUT_NAME PARTS library... [HIDDEN archive...] [USES name...] [SYSTEM_LIBRARIES library...])
#
# Links PARTS into one object file in which only the public API is global, and makes both forms of the
# library from that. Symbols from the HIDDEN archives are linked in and made local.
function(sonde_package name output_name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "PARTS;HIDDEN;USES;SYSTEM_LIBRARIES")
  set(object ${PROJECT_BINARY_DIR}/package/${output_name}.o)
  list(TRANSFORM arg_PARTS REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  add_custom_command(OUTPUT ${object} DEPENDS ${arg_PARTS} ${exports}
    COMMAND ${CMAKE_LINKER} -r -o ${object} --whole-archive ${archives} --no-whole-archive ${arg_HIDDEN}
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbols=${exports} ${object}
    COMMENT "Linking ${output_name}" VERBATIM)
  add_custom_target(package-${name}-object DEPENDS ${object}) # prevents two parallel builds of it

  foreach(suffix "" _static)
    set(target package-${name}${suffix})
    if(suffix)
      add_library(${target} STATIC ${object})
      # C modules and tools from --tool resolve these functions against the program.
      target_link_options(${target} INTERFACE
        LINKER:--export-dynamic-symbol=sonde_*,--export-dynamic-symbol=lua*)
    else()
      add_library(${target} SHARED ${object})
      target_link_options(${target} PRIVATE LINKER:--no-undefined)
    endif()
    add_dependencies(${target} package-${name}-object)
    list(TRANSFORM arg_USES REPLACE ".+" "package-\\0${suffix}" OUTPUT_VARIABLE used)
    target_link_libraries(${target} PUBLIC ${used} m pthread PRIVATE ${arg_SYSTEM_LIBRARIES})
    target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_compile_features(${target} INTERFACE c_std_23)
    set_target_properties(${target} PROPERTIES
      OUTPUT_NAME ${output_name} EXPORT_NAME ${name}${suffix} LINKER_LANGUAGE C
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
      INSTALL_RPATH $ORIGIN
      ARCHIVE_OUTPUT_DIRECTORY package LIBRARY_OUTPUT_DIRECTORY package)
    install(TARGETS ${target} EXPORT Sonde)
  endforeach()

  list(TRANSFORM arg_SYSTEM_LIBRARIES PREPEND -l)
  list(JOIN arg_SYSTEM_LIBRARIES " " needs)
  list(JOIN arg_USES " " uses)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
    OUTPUT_VARIABLE to_prefix)
  list(JOIN SONDE_BITCODE_FLAGS " " bitcode_flags)
  configure_file(cmake/sonde.pc.in package/${output_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${output_name}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

sonde_package(sonde sonde PARTS sonde HIDDEN ${SONDE_FCONTEXT} SYSTEM_LIBRARIES ffi)
sonde_package(lua sonde-lua PARTS sonde-lua USES sonde)
sonde_package(tools sonde-tools PARTS ${SONDE_TOOL_LIBRARIES} USES sonde SYSTEM_LIBRARIES ${SONDE_TOOL_SYSTEM_LIBRARIES})

install(TARGETS sonde-cli sonde-lua-cli)
# The dynamic linker does not search this directory, so the library shadows nothing.
install(TARGETS sonde-lua-replacement DESTINATION ${CMAKE_INSTALL_LIBDIR}/sonde)
if(SONDE_HAS_COMPILER)
  file(RELATIVE_PATH worker ${CMAKE_INSTALL_FULL_LIBDIR}/sonde
    ${CMAKE_INSTALL_FULL_BINDIR}/sonde-compiler)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/package)
  file(CREATE_LINK ${worker} ${PROJECT_BINARY_DIR}/package/sonde-compiler SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/package/sonde-compiler DESTINATION ${CMAKE_INSTALL_LIBDIR}/sonde)
  set_target_properties(sonde-compiler PROPERTIES EXPORT_NAME compiler)
  set_target_properties(sonde-embed PROPERTIES EXPORT_NAME embed)
  # A separate build RPATH would be padded with an empty entry, which means the working directory.
  set_target_properties(sonde-compiler sonde-embed PROPERTIES
    INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS sonde-compiler sonde-embed EXPORT Sonde)
endif()

set(config_directory ${CMAKE_INSTALL_LIBDIR}/cmake/Sonde)
install(EXPORT Sonde NAMESPACE Sonde:: FILE SondeTargets.cmake DESTINATION ${config_directory})
configure_file(cmake/SondeConfig.cmake.in package/SondeConfig.cmake @ONLY)
write_basic_package_version_file(package/SondeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/SondeNodes.cmake ${PROJECT_BINARY_DIR}/package/SondeConfig.cmake
  ${PROJECT_BINARY_DIR}/package/SondeConfigVersion.cmake DESTINATION ${config_directory})

# The manual page includes the program's own --help, so it lists every option.
set(manual ${PROJECT_BINARY_DIR}/package/sonde.1)
add_custom_command(OUTPUT ${manual} DEPENDS sonde-cli docs/sonde.1.in
  COMMAND sh -c "\"$0\" --help | sed 's/-/\\\\-/g' | sed -e '/^@HELP@/{r /dev/stdin' -e 'd}' \"$1\" >\"$2\""
    $<TARGET_FILE:sonde-cli> ${PROJECT_SOURCE_DIR}/docs/sonde.1.in ${manual}
  COMMENT "Writing the manual page" VERBATIM)
add_custom_target(sonde-manual ALL DEPENDS ${manual})
install(FILES ${manual} docs/sonde-lua.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(CODE "set(project [[${PROJECT_SOURCE_DIR}]])\nset(docdir [[${CMAKE_INSTALL_DOCDIR}]])")
install(SCRIPT cmake/InstallManual.cmake)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Sonde project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${PROJECT_DESCRIPTION}")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The sonde program, with Lua 5.4, and the libraries and headers.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(SONDE_HAS_COMPILER)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libllvm22) # dpkg-shlibdeps does not find this one
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS clang-22) # to build a language's node files
include(CPack)
