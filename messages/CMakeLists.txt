hutch_library(messages PUBLIC fmt::fmt tl::expected)

hutch_add_folders(*)
