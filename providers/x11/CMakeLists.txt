find_package(ZLIB REQUIRED GLOBAL)

hutch_library(x11 PUBLIC hutch::providers hutch::net PRIVATE ZLIB::ZLIB)
