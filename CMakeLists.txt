cmake_minimum_required(VERSION 3.25)
project(hutch VERSION 0.1.0 LANGUAGES C CXX ASM
        DESCRIPTION "A Linux sandbox for every agent session")

option(HUTCH_BUILD_PROGRAM "Build the hutch command" ${PROJECT_IS_TOP_LEVEL})
option(HUTCH_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
option(HUTCH_WERROR "Treat warnings as errors" OFF)
set(HUTCH_SANITIZE "" CACHE STRING "Sanitizers: address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(Dependencies)
include(Targets)

# Each folder includes only from those before it.
foreach(folder IN ITEMS messages providers actors supervisor embed frontends)
  hutch_expose_headers(${folder})
endforeach()
hutch_add_folders(messages providers actors supervisor embed)
if(HUTCH_BUILD_PROGRAM)
  hutch_add_folders(frontends)
endif()
if(HUTCH_BUILD_TESTS)
  enable_testing()
  hutch_add_folders(examples tests bench)
endif()
