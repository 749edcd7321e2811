hutch_test(archive LINK hutch::archive hutch::template_store)

# An ordinary user reaches other owners' files through a user namespace, which root has no need of.
add_test(NAME archive_subordinate_ids
  COMMAND ${PROJECT_SOURCE_DIR}/tests/support/as_ordinary_user --subordinate-ids
    $<TARGET_FILE:test_archive> [owners])
set_tests_properties(archive_subordinate_ids PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
