hutch_sources(sources peer)
hutch_program(hutch-bench-peer SOURCES ${sources})

hutch_sources(sources harness)
add_library(hutch_bench_harness STATIC ${sources})
target_link_libraries(hutch_bench_harness PUBLIC hutch::providers PRIVATE hutch::json)
target_include_directories(hutch_bench_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
hutch_compile_options(hutch_bench_harness)
hutch_sanitize(hutch_bench_harness)

add_custom_target(benchmarks)

# hutch_bench(NAME [LINK ...] [NEEDS ...]) makes the program bench_NAME from the sources in the
# current folder. NEEDS names the programs that it runs.
function(hutch_bench name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LINK;NEEDS")
  hutch_sources(sources)
  hutch_program(bench_${name} SOURCES ${sources} LINK hutch_bench_harness ${arg_LINK})
  add_dependencies(bench_${name} hutch-bench-peer ${arg_NEEDS})
  add_dependencies(benchmarks bench_${name})
endfunction()

hutch_add_folders(*)
