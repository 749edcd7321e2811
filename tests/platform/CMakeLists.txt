hutch_test(platform LINK hutch::platform LABELS threads)
