hutch_bench(limits LINK hutch::hutch hutch::limits)
