hutch_library(file_service FOLDERS . server PUBLIC hutch::providers)

# The server once more, for the static guest: small, unsanitized, and linking nothing.
hutch_sources(sources server)
add_library(hutch_file_server_plain STATIC EXCLUDE_FROM_ALL ${sources})
target_link_libraries(hutch_file_server_plain PRIVATE tl::expected)
target_compile_options(hutch_file_server_plain PRIVATE -O2 -ffunction-sections -fdata-sections)
hutch_compile_options(hutch_file_server_plain)
