file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/hutch.hpp ${HUTCH_INCLUDE_DIR}/hutch/hutch.hpp SYMBOLIC)

# The providers that need no HTTP or TLS come with the library.
hutch_library(hutch
  PUBLIC hutch::providers hutch::local hutch::host hutch::files hutch::monty
  PRIVATE hutch::archive hutch::supervisor)
hutch_compile_alone(checkpoint_transfer.cpp)

hutch_add_folders(*)
