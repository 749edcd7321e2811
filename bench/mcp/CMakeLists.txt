if(TARGET hutch_lean)
  hutch_bench(mcp LINK hutch::tools NEEDS hutch_lean hutch-full)
endif()
