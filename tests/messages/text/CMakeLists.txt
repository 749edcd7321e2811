hutch_test(text LINK hutch::messages)
