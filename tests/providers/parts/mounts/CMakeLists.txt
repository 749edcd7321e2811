hutch_test(mounts LINK hutch::hutch hutch::mounts hutch::template_store)

# Root and an ordinary user copy and map the host's mounts in different ways.
add_test(NAME mounts_ordinary_user
  COMMAND ${PROJECT_SOURCE_DIR}/tests/support/as_ordinary_user $<TARGET_FILE:test_mounts> ~[root])
set_tests_properties(mounts_ordinary_user PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
