# What the core needs. A folder with needs of its own finds them itself.
find_package(Threads REQUIRED)
# A project that contains Hutch may have built these itself.
if(NOT TARGET fmt::fmt)
  find_package(fmt REQUIRED)
endif()
if(NOT TARGET tl::expected)
  find_package(tl-expected REQUIRED)
endif()
find_package(CAF REQUIRED)
