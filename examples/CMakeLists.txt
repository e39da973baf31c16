# A tool for --tool=LIBRARY depends only on Sonde's headers.
add_library(hotlines MODULE hotlines.c)
target_include_directories(hotlines PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(hotlines PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# These two are standalone projects, which tests/package/run.sh builds against an installation. Here
# they are only compiled, not linked.
add_library(example-projects OBJECT embed/main.c tiny-launcher/main.c)
target_link_libraries(example-projects PRIVATE sonde-launcher sonde-lua sonde-tiny)
