# A Debian template as a user would work in it. This is slow, and runs little of Hutch that the other
# tests do not, so a sanitized build leaves it out.
if(HUTCH_SANITIZE OR NOT TARGET hutch_lean)
  return()
endif()

set(services ${CMAKE_CURRENT_SOURCE_DIR}/services ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
add_test(NAME machine COMMAND ${services})
add_test(NAME machine_ordinary_user COMMAND ${services} --ordinary-user)
add_test(NAME machine_tasks
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tasks ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
set_tests_properties(machine machine_ordinary_user machine_tasks PROPERTIES
  LABELS machine TIMEOUT 900 COST 100 SKIP_RETURN_CODE 77)
