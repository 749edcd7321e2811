find_package(OpenSSL 3 REQUIRED)

# etcd's gateway writes Protobuf's JSON, as E2B does, so the same reader serves both.
hutch_library(directory
  PUBLIC hutch::providers PRIVATE hutch::e2b_wire hutch::http_client hutch::store OpenSSL::Crypto)
