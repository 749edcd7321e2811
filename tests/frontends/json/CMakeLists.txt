hutch_test(json LINK hutch::json)
