hutch_library(files PUBLIC hutch::providers PRIVATE hutch::file_service)
