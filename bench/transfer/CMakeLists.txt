hutch_bench(transfer LINK hutch::hutch)
