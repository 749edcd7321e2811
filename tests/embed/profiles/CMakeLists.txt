hutch_test(profiles LINK hutch::all_providers)
