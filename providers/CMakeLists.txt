hutch_library(providers FOLDERS . parts PUBLIC hutch::storage)

hutch_add_folders(parts/* *)
