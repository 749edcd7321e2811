hutch_test(platform_text LINK hutch::platform)
