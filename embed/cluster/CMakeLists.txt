hutch_library(cluster PUBLIC hutch::hutch PRIVATE hutch::node)
