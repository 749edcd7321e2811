hutch_sources(sources victim)
hutch_program(hutch-crash-victim SOURCES ${sources} LINK hutch::hutch)

hutch_test(workspaces LINK hutch::hutch hutch::templates)
target_compile_definitions(test_workspaces PRIVATE
  HUTCH_CRASH_VICTIM="$<TARGET_FILE:hutch-crash-victim>")
add_dependencies(test_workspaces hutch-crash-victim)
