hutch_contract_test(local SOURCES subject.cpp LINK hutch::local)
