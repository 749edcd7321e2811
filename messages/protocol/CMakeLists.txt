find_package(Boost 1.75 CONFIG REQUIRED)

hutch_library(protocol PUBLIC hutch::messages CAF::core)
# Only Boost.PFR's headers, and only to build: users of the installed library need no Boost.
target_include_directories(hutch_protocol SYSTEM PRIVATE ${Boost_INCLUDE_DIRS})
