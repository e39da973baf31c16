cmake_minimum_required(VERSION 4.4)
project(embed C)

# Uses an installed Sonde by default. With -DSONDE_GIT=URL, fetches Sonde and builds it as a subproject.
if(SONDE_GIT)
  include(FetchContent)
  FetchContent_Declare(Sonde GIT_REPOSITORY ${SONDE_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(Sonde)
else()
  find_package(Sonde REQUIRED)
endif()

add_executable(embed main.c)
target_link_libraries(embed PRIVATE Sonde::lua_static Sonde::tools_static)
sonde_add_worker(embed)
