# Only toml++'s headers: its CMake target would make every program load its shared library.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

hutch_library(profiles PUBLIC hutch::hutch PRIVATE hutch::monty hutch::network)
target_include_directories(hutch_profiles SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
# Its macros configure toml++ and `assert`.
hutch_compile_alone(document.cpp)
