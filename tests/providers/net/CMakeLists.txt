hutch_test(net LINK hutch::net hutch_mock_server LABELS threads)
hutch_test(net_clients FOLDERS clients LINK hutch::hutch hutch_mock_server)
