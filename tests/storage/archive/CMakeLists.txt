hutch_test(archive LINK hutch::archive hutch::template_store)
