if(TARGET hutch::hutch)
  hutch_bench(transfer LINK hutch::hutch)
endif()
