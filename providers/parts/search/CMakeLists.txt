find_package(PkgConfig REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET GLOBAL re2)

hutch_library(search PUBLIC hutch::providers PRIVATE hutch::file_service PkgConfig::re2)
