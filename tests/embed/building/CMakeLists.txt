hutch_test(building LINK hutch::hutch hutch::templates hutch::template_store)
hutch_test_with_subordinate_ids(building)
