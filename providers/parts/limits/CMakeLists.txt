# delegation.hpp is public, and stays at the path that programs include it by.
hutch_library(limits FOLDERS . ../../limits PUBLIC hutch::providers PRIVATE hutch::file_service)
