hutch_library(remote PUBLIC hutch::protocol CAF::openssl PRIVATE hutch::peers hutch::peer_tls)
