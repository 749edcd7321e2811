if(TARGET hutch_lean)
  hutch_bench(core LINK hutch::hutch NEEDS hutch_lean)
endif()
