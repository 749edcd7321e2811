# Finds CAF 0.17, which ships no CMake package, and defines CAF::core. CAF::io and CAF::openssl,
# which only a cluster needs, are defined if they are there.
find_path(CAF_INCLUDE_DIR caf/all.hpp)
find_library(CAF_CORE_LIBRARY caf_core)
find_library(CAF_IO_LIBRARY caf_io)
find_library(CAF_OPENSSL_LIBRARY caf_openssl)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CAF REQUIRED_VARS CAF_CORE_LIBRARY CAF_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "Install CAF 0.17 (on Debian: libcaf-dev).")

function(caf_import name library dependency)
  if(library AND TARGET ${dependency} AND NOT TARGET CAF::${name})
    add_library(CAF::${name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(CAF::${name} PROPERTIES
      IMPORTED_LOCATION ${library}
      INTERFACE_INCLUDE_DIRECTORIES ${CAF_INCLUDE_DIR}
      INTERFACE_LINK_LIBRARIES ${dependency})
  endif()
endfunction()

if(CAF_FOUND)
  find_package(Threads REQUIRED)
  caf_import(core ${CAF_CORE_LIBRARY} Threads::Threads)
  caf_import(io ${CAF_IO_LIBRARY} CAF::core)
  caf_import(openssl ${CAF_OPENSSL_LIBRARY} CAF::io)
endif()
