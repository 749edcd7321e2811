if(NOT TARGET hutch-full)
  return()
endif()

# Makes a test PREFIX_NAME of each NAME.test.js in a folder.
function(hutch_node_tests prefix mode folder)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}*.test.js)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    add_test(NAME ${prefix}_${name}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${mode} $<TARGET_FILE:hutch-full> ${file})
    set_tests_properties(${prefix}_${name} PROPERTIES
                         TIMEOUT 600 SKIP_RETURN_CODE 77 LABELS ${prefix})
  endforeach()
endfunction()

hutch_node_tests(interop test "")
hutch_node_tests(cluster cluster cluster/)
