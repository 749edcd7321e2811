find_package(SQLite3 REQUIRED)

hutch_library(store PUBLIC hutch::messages PRIVATE hutch::providers SQLite::SQLite3)
