hutch_test(http LINK hutch::http LABELS threads)
