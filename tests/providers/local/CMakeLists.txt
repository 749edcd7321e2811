hutch_contract_test(local SOURCES subject.cpp LINK hutch::local)

hutch_sources(sources)
hutch_program(test_local SOURCES ${sources}
  LINK hutch_test_support hutch::hutch hutch::template_store)
add_test(NAME local COMMAND test_local ~[leaks]~[one-user])
add_test(NAME local_leaks COMMAND test_local [leaks])

# Root, an ordinary user and one with subordinate ids take different paths into a sandbox. Only root
# can make cgroups here.
set(rerun ${PROJECT_SOURCE_DIR}/tests/support/as_ordinary_user)
add_test(NAME local_ordinary_user COMMAND ${rerun} $<TARGET_FILE:test_local> ~[leaks]~[users]~[root])
add_test(NAME local_subordinate_ids
  COMMAND ${rerun} --subordinate-ids $<TARGET_FILE:test_local> ~[leaks]~[one-user]~[root])
add_test(NAME contract_local_ordinary_user
  COMMAND ${rerun} $<TARGET_FILE:test_contract_local> ~[limits]~[root],[disk])
add_test(NAME contract_local_subordinate_ids
  COMMAND ${rerun} --subordinate-ids $<TARGET_FILE:test_contract_local> ~[limits],[disk])
set_tests_properties(local local_leaks local_ordinary_user local_subordinate_ids
  contract_local_ordinary_user contract_local_subordinate_ids
  PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)

hutch_test(system_etc FOLDERS etc LINK hutch::local hutch::mounts)
