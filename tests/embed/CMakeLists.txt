hutch_test(embed LINK hutch::hutch)

# Each of these must fail to compile, with the message that shows the callback to write.
foreach(wrong IN ITEMS "hutch::LocalOptions{}" "hutch::local_sandbox()" "true")
  string(MAKE_C_IDENTIFIER ${wrong} name)
  add_test(NAME not_a_callback_${name}
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${HUTCH_INCLUDE_DIR}
                   -DSANDBOX=${wrong} ${CMAKE_CURRENT_SOURCE_DIR}/misuse/not_a_callback.cc)
  set_tests_properties(not_a_callback_${name} PROPERTIES PASS_REGULAR_EXPRESSION
    "error: static.assert[^\n]*must be a callback[^\n]*return hutch::local_sandbox")
endforeach()
