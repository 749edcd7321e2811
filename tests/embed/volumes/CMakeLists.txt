hutch_test(volumes LINK hutch::hutch hutch::volumes)
hutch_test_with_subordinate_ids(volumes)
