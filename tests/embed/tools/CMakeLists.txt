hutch_test(tools LINK hutch::tools hutch::monty nlohmann_json::nlohmann_json)
