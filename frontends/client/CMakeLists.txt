hutch_library(client PUBLIC hutch::http_client hutch::json PRIVATE hutch::http)
