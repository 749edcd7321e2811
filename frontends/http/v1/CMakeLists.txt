find_package(prometheus-cpp CONFIG REQUIRED GLOBAL)
find_package(spdlog REQUIRED GLOBAL)

hutch_library(http_v1
  PUBLIC hutch::http hutch::json hutch::profiles
  PRIVATE hutch::cluster prometheus-cpp::core spdlog::spdlog)

file(READ openapi.json openapi)
file(CONFIGURE OUTPUT openapi.inc CONTENT "R\"json(@openapi@)json\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
target_include_directories(hutch_http_v1 PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
