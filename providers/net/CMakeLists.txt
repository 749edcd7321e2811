hutch_library(net PUBLIC hutch::providers)
