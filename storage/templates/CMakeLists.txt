find_package(nlohmann_json REQUIRED GLOBAL)

hutch_library(template_store
  PUBLIC hutch::storage
  PRIVATE hutch::archive nlohmann_json::nlohmann_json PkgConfig::nettle)
