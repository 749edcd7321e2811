hutch_library(platform FOLDERS . posix text PUBLIC hutch::messages Threads::Threads)
set_property(SOURCE posix/own_programs.cpp PROPERTY COMPILE_DEFINITIONS
  HUTCH_LIBEXEC="${CMAKE_INSTALL_LIBEXECDIR}/hutch")

hutch_add_folders(*)
