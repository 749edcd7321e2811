hutch_library(volumes PUBLIC hutch::storage PRIVATE hutch::file_service)
