hutch_test(peers LINK hutch::peers hutch::peer_tls hutch::remote OpenSSL::SSL)
