find_package(PkgConfig REQUIRED)
pkg_check_modules(nettle REQUIRED IMPORTED_TARGET GLOBAL nettle)

hutch_library(storage PUBLIC hutch::platform PRIVATE PkgConfig::nettle)

hutch_add_folders(*)
