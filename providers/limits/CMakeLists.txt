hutch_library(limits PUBLIC hutch::providers)
