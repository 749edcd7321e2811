find_package(LibArchive REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)

hutch_library(archive PUBLIC hutch::storage PRIVATE LibArchive::LibArchive PkgConfig::zstd)
