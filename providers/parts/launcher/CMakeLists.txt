hutch_library(launcher PUBLIC hutch::guest)
