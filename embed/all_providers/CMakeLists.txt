# It is a target of its own, so that a program with only local sandboxes links no HTTP or TLS code.
if(TARGET hutch::docker AND TARGET hutch::e2b)
  hutch_library(all_providers PUBLIC hutch::profiles hutch::templates hutch::docker hutch::e2b)
endif()
