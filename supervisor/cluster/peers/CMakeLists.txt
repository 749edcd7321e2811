hutch_add_folders(*)

hutch_library(peers PUBLIC hutch::protocol PRIVATE hutch::peer_tls CAF::io)
