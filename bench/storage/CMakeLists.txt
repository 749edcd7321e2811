hutch_bench(storage LINK hutch::hutch hutch::templates)
