hutch_library(local
  PUBLIC hutch::providers
  PRIVATE hutch::guest hutch::limits hutch::mounts hutch::network hutch::screen)
