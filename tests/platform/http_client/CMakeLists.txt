add_library(hutch_mock_server STATIC mock/mock_server.cpp)
target_link_libraries(hutch_mock_server PUBLIC hutch_test_support)
target_include_directories(hutch_mock_server PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
hutch_compile_options(hutch_mock_server)
hutch_sanitize(hutch_mock_server)

hutch_test(http_client LINK hutch::http_client hutch::network hutch_mock_server LABELS threads)
