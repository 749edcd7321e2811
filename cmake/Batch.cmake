# Compiles each target's sources several at a time, in the folders that match HUTCH_BATCH. See
# batches.py. It slows the rebuild after an edit, and can hide a missing #include.

function(hutch_batch target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "^/.*\\.cpp$")
  list(LENGTH sources count)
  if(count LESS 2)
    return()
  endif()
  execute_process(COMMAND ${HUTCH_PYTHON} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/batches.py ${sources}
                  OUTPUT_VARIABLE numbers COMMAND_ERROR_IS_FATAL ANY)
  foreach(source number IN ZIP_LISTS sources numbers)
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP batch${number})
    # An edit can bring a new clash.
    cmake_path(NORMAL_PATH source)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes every included file for a header, in which anonymous namespaces would be suspect.
  # It saves a tenth of its time by collecting no garbage in its first gigabyte.
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage --param=ggc-min-heapsize=1000000>)
endfunction()

# Is called once every target has been declared.
function(hutch_batch_sources)
  if(NOT HUTCH_BATCH)
    return()
  endif()
  find_program(HUTCH_PYTHON python3 HINTS /usr/bin REQUIRED)
  get_property(targets GLOBAL PROPERTY HUTCH_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(folder ${target} SOURCE_DIR)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    if(folder MATCHES "${HUTCH_BATCH}")
      hutch_batch(${target})
    endif()
  endforeach()
endfunction()
