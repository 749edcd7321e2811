# It runs the same private etcd as the tests.
if(TARGET hutch::cluster)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/supervisor/cluster/etcd etcd)
  hutch_bench(cluster
    LINK hutch::cluster hutch::directory hutch::http_client hutch::peer_tls hutch_private_etcd)
endif()
