# What the core needs. A folder with needs of its own finds them itself.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(tl-expected REQUIRED)
find_package(CAF REQUIRED)
