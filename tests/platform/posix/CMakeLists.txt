hutch_test(posix LINK hutch::providers LABELS threads)
