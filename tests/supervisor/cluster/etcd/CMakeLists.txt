# The tests and the benchmarks both add this folder.
if(TARGET hutch_private_etcd)
  return()
endif()
add_library(hutch_private_etcd STATIC private_etcd.cpp)
target_link_libraries(hutch_private_etcd PUBLIC hutch::providers PRIVATE hutch::http_client)
target_include_directories(hutch_private_etcd PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_definitions(hutch_private_etcd PRIVATE
  HUTCH_RUN_ETCD="${PROJECT_SOURCE_DIR}/scripts/run-etcd")
hutch_compile_options(hutch_private_etcd)
hutch_sanitize(hutch_private_etcd)
