add_subdirectory(engine)

hutch_test(docker LINK hutch::hutch hutch_private_engine hutch_mock_server)
hutch_contract_test(docker SOURCES engine/subject.cpp LINK hutch_private_engine
  LACKS disk exact networking)

execute_process(COMMAND id -u OUTPUT_VARIABLE user OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT user EQUAL 0 AND NOT "$ENV{CI}")
  message(STATUS "The Docker tests are left out: their private engine needs root")
  set_tests_properties(docker contract_docker PROPERTIES DISABLED ON)
endif()
