hutch_add_folders(*)
