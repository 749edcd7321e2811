hutch_library(storage PUBLIC hutch::platform)

hutch_add_folders(*)
