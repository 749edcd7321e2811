hutch_test(store LINK hutch::store SQLite::SQLite3)
