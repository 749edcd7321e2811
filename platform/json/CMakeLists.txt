find_package(nlohmann_json 3.11 REQUIRED GLOBAL)

# This is a library of its own, so that a program with only local sandboxes needs no nlohmann-json.
hutch_library(json_reader PUBLIC hutch::platform nlohmann_json::nlohmann_json)
