find_package(nlohmann_json REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(nettle REQUIRED IMPORTED_TARGET GLOBAL nettle)

hutch_library(template_store
  PUBLIC hutch::storage
  PRIVATE hutch::archive nlohmann_json::nlohmann_json PkgConfig::nettle)
