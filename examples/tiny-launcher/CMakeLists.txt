cmake_minimum_required(VERSION 4.4)
project(tiny C)
find_package(Sonde REQUIRED)

set(TINY ${PROJECT_SOURCE_DIR}/../../languages/tiny CACHE PATH "The language's sources")
file(GLOB sources ${TINY}/*.c ${TINY}/parser/*.c)
list(REMOVE_ITEM sources ${TINY}/nodes.c)

add_executable(tiny main.c ${sources})
target_include_directories(tiny PRIVATE ${TINY}/include)
target_compile_definitions(tiny PRIVATE _GNU_SOURCE)
target_link_libraries(tiny PRIVATE Sonde::tools)
sonde_add_nodes(tiny MODULE tiny_module SOURCES ${TINY}/nodes.c)
