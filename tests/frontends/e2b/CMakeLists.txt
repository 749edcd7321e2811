hutch_test(e2b_codecs LINK hutch::e2b_codecs ZLIB::ZLIB)
