hutch_test(archive LINK hutch::archive hutch::template_store)
hutch_test_with_subordinate_ids(archive)
