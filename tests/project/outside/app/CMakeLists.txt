# Someone else's program, which uses fmt and spdlog as well as Hutch.
cmake_minimum_required(VERSION 3.25)
project(app LANGUAGES CXX)

find_package(fmt REQUIRED)
if(HUTCH_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(hutch GIT_REPOSITORY ${HUTCH_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(hutch)
else()
  # Any later release will do, whatever its minor version.
  find_package(hutch 0.0 REQUIRED)
endif()
find_package(spdlog REQUIRED)

add_executable(app main.cpp)
target_link_libraries(app PRIVATE hutch::hutch fmt::fmt spdlog::spdlog)
target_compile_options(app PRIVATE -Wall -Wextra -Werror)

if(EXISTS "${EXTRA_SOURCE}")
  add_executable(extra ${EXTRA_SOURCE})
  target_link_libraries(extra PRIVATE hutch::hutch hutch::tools hutch::profiles)
endif()
