find_path(HUTCH_SECCOMP_INCLUDE_DIR seccomp.h REQUIRED)
find_library(HUTCH_SECCOMP_LIBRARY seccomp REQUIRED)

# The seccomp filters are compiled now, so that nothing loads libseccomp at run time.
set(filter ${CMAKE_CURRENT_BINARY_DIR}/filters.inc)
add_executable(hutch_make_filter filter/make_filter.cpp)
target_include_directories(hutch_make_filter PRIVATE ${HUTCH_SECCOMP_INCLUDE_DIR})
target_link_libraries(hutch_make_filter PRIVATE ${HUTCH_SECCOMP_LIBRARY})
hutch_compile_options(hutch_make_filter)
add_custom_command(OUTPUT ${filter} COMMAND hutch_make_filter ${filter} DEPENDS hutch_make_filter)

# The guest runs on any root file system, so it is static, whatever flags the build was given.
# The launcher is the same program, so that a sandbox needs to execute nothing to become a guest.
hutch_sources(sources program ../launcher/program)
set(borrowed posix/run_in_child text/accounts text/strings)
list(TRANSFORM borrowed REPLACE ".+" "${PROJECT_SOURCE_DIR}/platform/\\0.cpp")
add_executable(hutch_guest_program ${sources} ${borrowed} packets.cpp protocol.cpp ${filter})
target_include_directories(hutch_guest_program PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(hutch_guest_program PRIVATE hutch_file_server_plain)
target_compile_options(hutch_guest_program PRIVATE
  -O2 -fno-sanitize=all -fno-exceptions -ffunction-sections -fdata-sections)
target_link_options(hutch_guest_program PRIVATE -static -s -fno-sanitize=all LINKER:--gc-sections)
hutch_compile_options(hutch_guest_program)

set(image ${CMAKE_CURRENT_BINARY_DIR}/hutch-guest)
set_target_properties(hutch_make_filter hutch_guest_program PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(OUTPUT ${image}
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:hutch_guest_program> ${image}
  DEPENDS hutch_guest_program)

hutch_library(guest PUBLIC hutch::providers PRIVATE hutch::file_service hutch::network)
target_sources(hutch_guest PRIVATE image_bytes.s ${image})
set_source_files_properties(image_bytes.s PROPERTIES
  OBJECT_DEPENDS ${image} INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

if(HUTCH_INSTALL)
  install(PROGRAMS ${image} DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/hutch)
endif()
