hutch_test(protocol LINK hutch::protocol)
