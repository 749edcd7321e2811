hutch_contract_test(host SOURCES subject.cpp LINK hutch::host
  LACKS checkpoints confined disk limits mounts root)
