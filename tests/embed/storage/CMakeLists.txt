hutch_sources(sources victim)
hutch_program(hutch-crash-victim SOURCES ${sources} LINK hutch::hutch)

hutch_sources(sources fixtures/writer)
hutch_program(hutch-fixture-writer SOURCES ${sources} LINK hutch::hutch hutch::templates)

hutch_test(workspaces LINK hutch::hutch hutch::templates)
target_compile_definitions(test_workspaces PRIVATE
  HUTCH_CRASH_VICTIM="$<TARGET_FILE:hutch-crash-victim>"
  HUTCH_UPGRADE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
add_dependencies(test_workspaces hutch-crash-victim)
hutch_test_with_subordinate_ids(workspaces)
