if(TARGET hutch::hutch)
  hutch_bench(monty LINK hutch::hutch hutch::monty)
endif()
