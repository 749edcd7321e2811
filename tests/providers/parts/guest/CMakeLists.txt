hutch_test(guest LINK hutch::guest hutch::host hutch::local LABELS threads)
