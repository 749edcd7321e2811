hutch_contract_test(files SOURCES contract/subject.cpp contract/full_disk_test.cpp LINK hutch::files
  LACKS commands processes terminals mounts pause networking unix limits users)
