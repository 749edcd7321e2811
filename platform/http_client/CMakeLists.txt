find_package(CURL 7.85 REQUIRED GLOBAL)

hutch_library(http_client PUBLIC hutch::platform PRIVATE CURL::libcurl)
