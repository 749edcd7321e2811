find_package(ZLIB REQUIRED GLOBAL)

hutch_library(screen PUBLIC hutch::providers hutch::network PRIVATE ZLIB::ZLIB)
