hutch_test(file_service LINK hutch::file_service hutch::files LABELS threads)
