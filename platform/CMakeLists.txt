hutch_library(platform FOLDERS . posix text PUBLIC hutch::messages Threads::Threads)
set(libexec_from_bin ${CMAKE_INSTALL_FULL_LIBEXECDIR}/hutch)
cmake_path(RELATIVE_PATH libexec_from_bin BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR})
set_property(SOURCE posix/own_programs.cpp PROPERTY COMPILE_DEFINITIONS
  HUTCH_LIBEXEC="${CMAKE_INSTALL_LIBEXECDIR}/hutch" HUTCH_LIBEXEC_FROM_BIN="${libexec_from_bin}")

hutch_add_folders(*)
