hutch_test(monty_wire FOLDERS wire LINK hutch::monty)

hutch_test(monty FOLDERS sandbox LINK hutch::hutch hutch::monty)
hutch_contract_test(monty SOURCES contract/subject.cpp LINK hutch::monty
  LACKS unix confined limits processes terminals files mounts checkpoints pause networking users)
