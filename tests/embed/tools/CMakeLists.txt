hutch_test(tools LINK hutch::tools nlohmann_json::nlohmann_json)
