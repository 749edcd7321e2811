hutch_test(storage LINK hutch::providers)
