find_package(nlohmann_json 3.11 REQUIRED GLOBAL)

# What both ends of E2B's protocol need: the provider, and the server's front end.
hutch_library(e2b_wire PUBLIC hutch::platform nlohmann_json::nlohmann_json)
