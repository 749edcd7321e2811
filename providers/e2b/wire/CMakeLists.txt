# What both ends of E2B's protocol need: the provider, and the server's front end.
hutch_library(e2b_wire PUBLIC hutch::platform hutch::json_reader)
