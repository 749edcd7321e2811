hutch_test(directory
  LINK hutch::directory hutch::http_client hutch_mock_server hutch_private_etcd LABELS threads)
