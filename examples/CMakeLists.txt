# Their time is spent in the library, so optimizing them would only lengthen the build.
add_compile_options(-O0)

# The tests run each example, and check its exit code or what it prints.
function(hutch_example name)
  hutch_program(example_${name} SOURCES ${name}.cpp LINK ${ARGN})
  add_test(NAME example_${name} COMMAND example_${name})
  set_tests_properties(example_${name} PROPERTIES TIMEOUT 300)
endfunction()

hutch_example(agent_tools hutch::tools)
hutch_example(embedding hutch::hutch)
hutch_example(own_provider hutch::hutch)
hutch_example(own_actor_system hutch::supervisor hutch::local)
hutch_example(workspace hutch::hutch)

set_tests_properties(example_agent_tools PROPERTIES PASS_REGULAR_EXPRESSION
  "^execute_command: .*\nThere is no argument 'cmd'.*\n42\n.exited with code 0.\n$")
set_tests_properties(example_embedding PROPERTIES PASS_REGULAR_EXPRESSION
  "^42\n.*tick 3\n.*\nCannot start a destroyed sandbox\n$")
set_tests_properties(example_own_provider PROPERTIES PASS_REGULAR_EXPRESSION
  "^HELLO\nSandbox does not support processes\n$")
set_tests_properties(example_own_actor_system PROPERTIES PASS_REGULAR_EXPRESSION
  "^42\ndestroyed: Cannot start a destroyed sandbox\n$")

# Its tasks need Debian, so tests/machine runs it.
hutch_program(example_evaluation SOURCES evaluation.cpp LINK hutch::hutch hutch::templates)

# These need a cluster, so tests/embed/cluster runs them.
if(TARGET hutch::cluster)
  hutch_program(example_cluster_node SOURCES cluster_node.cpp LINK hutch::cluster)
  hutch_program(example_remote_application SOURCES remote_application.cpp LINK hutch::remote)
endif()
