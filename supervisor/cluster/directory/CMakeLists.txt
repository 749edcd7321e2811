find_package(OpenSSL 3 REQUIRED)

hutch_library(directory
  PUBLIC hutch::providers
  PRIVATE hutch::json_reader hutch::http_client hutch::store OpenSSL::Crypto)
