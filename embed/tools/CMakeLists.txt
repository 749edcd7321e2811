# An application that contains Hutch needs nlohmann-json and utf8proc only if it wants the tools.
find_package(nlohmann_json QUIET GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(utf8proc QUIET IMPORTED_TARGET GLOBAL libutf8proc)
if(TARGET nlohmann_json::nlohmann_json AND TARGET PkgConfig::utf8proc)
  hutch_library(tools FOLDERS . kinds PUBLIC hutch::hutch
    PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> PkgConfig::utf8proc ZLIB::ZLIB)
elseif(HUTCH_BUILD_PROGRAM)
  message(FATAL_ERROR "The program needs nlohmann-json3-dev and libutf8proc-dev")
endif()
