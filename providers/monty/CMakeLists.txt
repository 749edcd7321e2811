option(HUTCH_FETCH_MONTY "Fetch Monty's worker with npm" ON)
set(HUTCH_MONTY_WORKER "" CACHE FILEPATH "A Monty worker to use instead of fetching one")

include(${CMAKE_CURRENT_SOURCE_DIR}/FetchWorker.cmake)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

set(worker ${HUTCH_MONTY_WORKER})
if(NOT worker AND HUTCH_FETCH_MONTY)
  hutch_fetch_monty(worker)
endif()
set(folder ${CMAKE_INSTALL_LIBEXECDIR}/hutch)

hutch_library(monty PUBLIC hutch::providers PRIVATE hutch::limits)
target_include_directories(hutch_monty SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(hutch_monty
  PRIVATE HUTCH_MONTY_VERSION="${HUTCH_MONTY_VERSION}"
  INTERFACE $<INSTALL_INTERFACE:HUTCH_INSTALLED_MONTY_WORKER="$<INSTALL_PREFIX>/${folder}/monty">)
set_property(SOURCE locate.cpp PROPERTY COMPILE_DEFINITIONS
  HUTCH_MONTY_PACKAGE="${HUTCH_MONTY_PACKAGE}"
  HUTCH_MONTY_AT_BUILD="${worker}")

if(worker)
  install(PROGRAMS ${worker} DESTINATION ${folder} RENAME monty)
  install(FILES worker.LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses RENAME monty)
endif()
