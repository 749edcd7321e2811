if(NOT TARGET hutch::peers)
  return()
endif()
hutch_test(peers LINK hutch::peers hutch::peer_tls hutch::remote OpenSSL::SSL)
