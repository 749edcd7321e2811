hutch_library(providers FOLDERS . posix storage PUBLIC hutch::messages Threads::Threads)

hutch_add_folders(*)
set_property(SOURCE posix/own_programs.cpp PROPERTY COMPILE_DEFINITIONS
  HUTCH_LIBEXEC="${CMAKE_INSTALL_LIBEXECDIR}/hutch")
