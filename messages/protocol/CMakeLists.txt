find_package(Boost 1.75 REQUIRED)

hutch_library(protocol PUBLIC hutch::messages CAF::core)
# Only Boost.PFR's headers, and only to build: users of the installed library need no Boost.
target_include_directories(hutch_protocol SYSTEM PRIVATE ${Boost_INCLUDE_DIRS})

# Optimizing, g++ finds an uninitialized enum in CAF's deserializer, which fills it first.
set_source_files_properties(registration.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

# These two hold only CAF's own code for each message type, which is very slow to compile.
set_property(SOURCE pack.cpp PROPERTY COMPILE_OPTIONS -fno-sanitize=all)
set_property(SOURCE registration.cpp PROPERTY COMPILE_OPTIONS -O0 -fno-sanitize=all)
# clang refuses a precompiled header that was made with other flags.
set_source_files_properties(pack.cpp registration.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
