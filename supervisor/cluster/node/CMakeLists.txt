hutch_library(node PUBLIC hutch::supervisor hutch::directory hutch::peers hutch::moves
  PRIVATE hutch::peer_tls hutch::store)
set_property(SOURCE node.cpp PROPERTY COMPILE_DEFINITIONS HUTCH_VERSION="${PROJECT_VERSION}")
