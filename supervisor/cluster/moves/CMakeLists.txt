hutch_library(moves
  PUBLIC hutch::supervisor hutch::directory hutch::peers
  PRIVATE hutch::archive hutch::store hutch::template_store)
