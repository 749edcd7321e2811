find_package(nlohmann_json REQUIRED GLOBAL)

hutch_library(templates FOLDERS . building pull
  PUBLIC hutch::hutch
  PRIVATE hutch::archive hutch::template_store hutch::network nlohmann_json::nlohmann_json)
