hutch_library(providers FOLDERS . posix storage PUBLIC hutch::messages Threads::Threads)

hutch_add_folders(*)
