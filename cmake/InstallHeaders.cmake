# Runs at installation. Copies the headers in `source` that match `patterns`, and those that they
# include, to `destination`.
cmake_policy(VERSION 3.25)

cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
list(TRANSFORM patterns PREPEND "${source}/")
file(GLOB waiting RELATIVE "${source}" ${patterns})
set(installed "")
while(waiting)
  list(POP_FRONT waiting header)
  if(header IN_LIST installed)
    continue()
  endif()
  list(APPEND installed ${header})
  # The build tree holds links to the sources.
  file(REAL_PATH "${source}/${header}" file)
  cmake_path(GET header PARENT_PATH folder)
  file(INSTALL "${file}" DESTINATION "${destination}/${folder}")
  file(STRINGS "${file}" includes REGEX "^#include <hutch/")
  list(TRANSFORM includes REPLACE "^#include <hutch/([^>]+)>.*" "\\1")
  list(APPEND waiting ${includes})
endwhile()
