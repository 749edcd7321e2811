if(TARGET hutch::hutch)
  hutch_bench(limits LINK hutch::hutch hutch::limits)
endif()
