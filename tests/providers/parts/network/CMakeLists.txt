hutch_test(network LINK hutch::network hutch_mock_server LABELS threads)
hutch_test(net_clients FOLDERS clients LINK hutch::hutch hutch_mock_server)
