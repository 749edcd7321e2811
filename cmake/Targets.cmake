# How Hutch's libraries and programs are declared.

set(HUTCH_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Makes a top folder's headers available as <hutch/FOLDER/...>.
function(hutch_expose_headers folder)
  file(MAKE_DIRECTORY ${HUTCH_INCLUDE_DIR}/hutch)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${HUTCH_INCLUDE_DIR}/hutch/${folder} SYMBOLIC)
endfunction()

# Adds each folder that matches one of the patterns and has a CMakeLists.txt.
function(hutch_add_folders)
  foreach(pattern IN LISTS ARGN)
    file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${pattern}/CMakeLists.txt)
    foreach(list IN LISTS lists)
      cmake_path(GET list PARENT_PATH folder)
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
      if(NOT name IN_LIST HUTCH_SKIPPED_FOLDERS)
        add_subdirectory(${folder})
      endif()
    endforeach()
  endforeach()
endfunction()

# Sets `out` to the .cpp files in the given folders, or in the current one.
function(hutch_sources out)
  set(folders ${ARGN})
  if(NOT folders)
    set(folders .)
  endif()
  list(TRANSFORM folders PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  list(TRANSFORM folders APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${folders})
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# The language, include path, warnings and batches of all of Hutch's code.
function(hutch_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${HUTCH_INCLUDE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra $<$<BOOL:${HUTCH_WERROR}>:-Werror>>)
  hutch_batch(${target})
  set_property(GLOBAL APPEND PROPERTY HUTCH_TARGETS ${target})
endfunction()

# Applies HUTCH_SANITIZE. A static program, such as the guest, cannot take it.
function(hutch_sanitize target)
  if(NOT HUTCH_SANITIZE)
    return()
  endif()
  target_compile_options(${target} PRIVATE
    -fsanitize=${HUTCH_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  if(HUTCH_SANITIZE MATCHES undefined)
    # CAF's spawn headers bind a null reference. The others guard each use of a pointer, which
    # doubles the code, and AddressSanitizer finds nearly all that they would.
    target_compile_options(${target} PRIVATE
      -fno-sanitize=null,nonnull-attribute,alignment,pointer-overflow,vptr)
    # clang 14 cannot assemble a coroutine with this one.
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-fno-sanitize=function>)
  endif()
  target_link_options(${target} PUBLIC -fsanitize=${HUTCH_SANITIZE})
endfunction()

# hutch_library(NAME [FOLDERS ...] [PUBLIC ...] [PRIVATE ...]) makes the static library
# hutch::NAME from the sources in FOLDERS, or in the current folder.
function(hutch_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;PUBLIC;PRIVATE")
  hutch_sources(sources ${arg_FOLDERS})
  add_library(hutch_${name} STATIC ${sources})
  add_library(hutch::${name} ALIAS hutch_${name})
  set_target_properties(hutch_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_options(hutch_${name} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
  target_link_libraries(hutch_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  hutch_compile_options(hutch_${name})
  hutch_sanitize(hutch_${name})
  set_property(GLOBAL APPEND PROPERTY HUTCH_LIBRARIES hutch_${name})
endfunction()

# hutch_program(NAME SOURCES ... [LINK ...]) makes an executable in bin/.
function(hutch_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  hutch_compile_options(${name})
  hutch_sanitize(${name})
endfunction()
