find_package(OpenSSL 3 REQUIRED)

hutch_library(peer_tls PUBLIC hutch::providers PRIVATE OpenSSL::SSL)
