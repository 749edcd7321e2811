find_package(Boost 1.81 CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)

hutch_library(http PUBLIC hutch::providers PRIVATE Boost::headers OpenSSL::SSL)

hutch_add_folders(*)
