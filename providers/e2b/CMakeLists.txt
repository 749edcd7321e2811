add_subdirectory(wire)

hutch_library(e2b PUBLIC hutch::providers PRIVATE hutch::e2b_wire hutch::http_client hutch::network)
