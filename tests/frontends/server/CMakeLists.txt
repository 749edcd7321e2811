if(TARGET hutch_lean)
  hutch_test(server LINK hutch::client hutch::http_v1 hutch::hutch)
  target_sources(test_server PRIVATE ../cli/script.cpp ../http/raw_client.cpp)
  target_compile_definitions(test_server PRIVATE HUTCH_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
                                                 HUTCH_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
  add_dependencies(test_server hutch_lean hutch-full)
endif()
