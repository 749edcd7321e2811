if(TARGET hutch_lean)
  hutch_bench(mcp LINK hutch::hutch NEEDS hutch_lean hutch-full)
endif()
