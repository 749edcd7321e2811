hutch_test(http LINK hutch::http)
