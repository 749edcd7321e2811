file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/hutch.hpp ${HUTCH_INCLUDE_DIR}/hutch/hutch.hpp SYMBOLIC)

# The providers that need no HTTP or TLS come with the library.
foreach(part IN ITEMS local host files monty archive templates)
  if(TARGET hutch::${part})
    list(APPEND parts hutch::${part})
  endif()
endforeach()
hutch_library(hutch PUBLIC hutch::providers ${parts} PRIVATE hutch::supervisor)

hutch_add_folders(*)
