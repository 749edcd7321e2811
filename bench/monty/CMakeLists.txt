hutch_bench(monty LINK hutch::hutch hutch::monty)
