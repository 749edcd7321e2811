find_package(nlohmann_json 3 REQUIRED)
find_package(LibArchive REQUIRED GLOBAL)

# The agent runs in any image, so it is static, whatever flags the build was given. It drives the
# guest with the very code that the `local` provider uses.
set(borrowed execution image link packets pipes protocol request sockets)
list(TRANSFORM borrowed PREPEND providers/parts/guest/)
list(APPEND borrowed
  messages/error messages/fail platform/posix/fd_channel platform/posix/reactor platform/text/accounts
  providers/docker/wire/bridge providers/docker/wire/frames)
list(TRANSFORM borrowed REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0.cpp")
add_library(hutch_agent_parts STATIC ${borrowed})
target_link_libraries(hutch_agent_parts PUBLIC fmt::fmt-header-only tl::expected Threads::Threads)
target_compile_options(hutch_agent_parts PUBLIC -fno-sanitize=all -ffunction-sections)
hutch_compile_options(hutch_agent_parts)
set_target_properties(hutch_agent_parts PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

hutch_sources(sources agent)
add_executable(hutch_agent_program ${sources})
target_link_libraries(hutch_agent_program PRIVATE hutch_agent_parts)
target_link_options(hutch_agent_program PRIVATE -static -s -fno-sanitize=all LINKER:--gc-sections)
hutch_compile_options(hutch_agent_program)
set_target_properties(hutch_agent_program PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(image ${CMAKE_CURRENT_BINARY_DIR}/hutch-agent)
add_custom_command(OUTPUT ${image}
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:hutch_agent_program> ${image}
  DEPENDS hutch_agent_program)

hutch_library(docker FOLDERS . wire PUBLIC hutch::providers
  PRIVATE hutch::file_service hutch::guest hutch::http_client hutch::limits hutch::mounts
          LibArchive::LibArchive $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_sources(hutch_docker PRIVATE agent_bytes.s ${image})
set_source_files_properties(agent_bytes.s PROPERTIES
  OBJECT_DEPENDS ${image} INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
