# find_package(hutch) defines hutch::hutch, and the optional libraries such as hutch::profiles.
include(CMakeFindDependencyMacro)

# The libraries are static, so a program links what they link.
find_dependency(Threads)
if(NOT TARGET fmt::fmt)
  find_dependency(fmt)
endif()
if(NOT TARGET tl::expected)
  find_dependency(tl-expected)
endif()
find_dependency(SQLite3)
find_dependency(LibArchive)
find_dependency(ZLIB)
find_dependency(PkgConfig)
pkg_check_modules(zstd QUIET IMPORTED_TARGET libzstd)
pkg_check_modules(nettle QUIET IMPORTED_TARGET nettle)
pkg_check_modules(re2 QUIET IMPORTED_TARGET re2)
pkg_check_modules(utf8proc QUIET IMPORTED_TARGET libutf8proc)
list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")
find_dependency(CAF)
list(POP_FRONT CMAKE_MODULE_PATH)

# Only optional libraries link these. CMake names a missing one when such a library is used.
foreach(hutch_optional IN ITEMS CURL nlohmann_json OpenSSL)
  find_package(${hutch_optional} QUIET)
endforeach()

include("${CMAKE_CURRENT_LIST_DIR}/hutchTargets.cmake")
