# It runs the same private engine as the tests.
if(TARGET hutch::docker)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/providers/docker/engine engine)
  hutch_bench(docker LINK hutch::hutch hutch_private_engine)
endif()
