hutch_test(limits LINK hutch::limits LABELS threads)
