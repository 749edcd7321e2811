hutch_library(mounts PUBLIC hutch::providers)
