# Most of a file's compile time goes on the templates that it shares with its neighbours, so each
# target's sources are compiled several at a time. Two sources of one target therefore cannot have
# the same private name. A batch can hide a missing #include, which `.ci/run alone` looks for.

# Larger batches would shorten the first build, and lengthen the one after an edit.
set(HUTCH_BATCH_SIZE 8)

function(hutch_batch target)
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${HUTCH_BATCH_SIZE})
  # GCC takes every included file for a header, in which anonymous namespaces would be suspect.
  # It saves a tenth of its time by collecting no garbage in its first gigabyte.
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage --param=ggc-min-heapsize=1000000>)
endfunction()

# Keeps sources out of their target's batches.
function(hutch_compile_alone)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
