hutch_test(supervisor LINK hutch_scripted_provider hutch::supervisor)
