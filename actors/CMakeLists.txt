hutch_library(actors FOLDERS . lifecycle processes workspace
              PUBLIC hutch::providers hutch::protocol PRIVATE hutch::net)
