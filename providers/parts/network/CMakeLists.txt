hutch_library(network PUBLIC hutch::providers)
