hutch_library(host PUBLIC hutch::providers PRIVATE hutch::guest hutch::limits)
