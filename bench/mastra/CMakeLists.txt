# Mastra is pinned once, with the interop tests' clients.
hutch_bench(mastra LINK hutch::hutch)
target_compile_definitions(bench_mastra PRIVATE HUTCH_INTEROP="${PROJECT_SOURCE_DIR}/tests/interop")
