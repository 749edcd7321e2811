hutch_library(mcp PUBLIC hutch::tools hutch::http PRIVATE hutch::json)
set_property(SOURCE replies.cpp PROPERTY COMPILE_DEFINITIONS HUTCH_VERSION="${PROJECT_VERSION}")
