hutch_library(mounts PUBLIC hutch::providers PRIVATE hutch::launcher)
