hutch_test(e2b_provider LINK hutch::e2b hutch::e2b_wire hutch::hutch hutch_mock_server)
