hutch_test(tools LINK hutch::tools hutch::monty hutch::templates nlohmann_json::nlohmann_json)
