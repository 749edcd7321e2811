# It runs the same private etcd as the tests.
if(TARGET hutch::directory)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/supervisor/cluster/etcd etcd)
  hutch_bench(cluster LINK hutch::directory hutch_private_etcd)
endif()
