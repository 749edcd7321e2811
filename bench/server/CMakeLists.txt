if(TARGET hutch_lean)
  hutch_bench(server LINK hutch::hutch hutch::client hutch::http NEEDS hutch_lean hutch-full)
endif()
