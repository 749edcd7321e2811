# An application that contains Hutch needs nlohmann-json only if it wants the tools.
find_package(nlohmann_json QUIET GLOBAL)
if(TARGET nlohmann_json::nlohmann_json)
  hutch_library(tools FOLDERS . kinds
    PUBLIC hutch::hutch PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
endif()
