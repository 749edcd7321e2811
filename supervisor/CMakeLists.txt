hutch_library(supervisor PUBLIC hutch::actors PRIVATE hutch::store)

hutch_add_folders(*)
