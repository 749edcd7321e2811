hutch_library(templates PUBLIC hutch::hutch PRIVATE hutch::template_store)
