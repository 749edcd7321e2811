hutch_test(profiles LINK hutch::profiles)
