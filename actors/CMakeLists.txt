hutch_library(actors FOLDERS . lifecycle processes workspace
              PUBLIC hutch::providers hutch::protocol PRIVATE hutch::network hutch::search)
# It instantiates every handler, which an edit to its neighbours should not have to wait for.
hutch_compile_alone(sandbox.cpp)
