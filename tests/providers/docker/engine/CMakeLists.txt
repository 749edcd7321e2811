# The tests and the benchmarks both add this folder.
if(TARGET hutch_private_engine)
  return()
endif()
add_library(hutch_private_engine STATIC private_engine.cpp)
target_link_libraries(hutch_private_engine PUBLIC hutch::docker)
target_include_directories(hutch_private_engine PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_definitions(hutch_private_engine PRIVATE
  HUTCH_RUN_ENGINE="${CMAKE_CURRENT_SOURCE_DIR}/run-engine")
hutch_compile_options(hutch_private_engine)
hutch_sanitize(hutch_private_engine)
