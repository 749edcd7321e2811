find_package(SQLite3 REQUIRED GLOBAL)

hutch_library(store PUBLIC hutch::messages PRIVATE hutch::providers SQLite::SQLite3)
