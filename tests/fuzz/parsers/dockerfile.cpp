#include <fuzz/parser.hpp>

#include <hutch/embed/templates/building/dockerfile.hpp>
#include <hutch/embed/templates/building/words.hpp>
#include <hutch/storage/templates/ignore_rules.hpp>

// What a build reads of its context: the Dockerfile, the words in it, and .dockerignore.
namespace hutch::fuzz {
namespace {

std::vector<std::string> dockerfiles() {
  return {
      "# escape=`\nARG A=1\nFROM --platform=linux b:$A AS c\nENV K=\"${A:-b}\" `\n# c\n L='m'\n",
      "FROM a\r\nRUN cat <<-'E' <<F\r\n\tx\r\nE\r\nF\r\nCOPY --from=0 [\"a\", \"b\"]\r\n",
      "FROM a\nCOPY <<E /f\n${A%%b*} ${A#?}\nE\nSHELL [\"sh\"]\nUSER a\nWORKDIR b\nCMD c",
      "**/a\n!b/[c-d]*\n"};
}

void feed_dockerfile(std::string_view bytes) {
  if (const auto recipe = building::parse_dockerfile(bytes)) {
    std::size_t last_line = 0;
    for (const building::BuildStep& step : recipe->steps) {
      require(step.line > last_line, "steps come in the order of their lines");
      last_line = step.line;
    }
    require(last_line > 0, "a recipe has a step");
  }
  const Env variables{{"A", "a/b.c"}, {"B", ""}};
  for (const std::string_view word : building::split_words(bytes, '\\')) {
    require(!word.empty(), "no word is empty");
    const auto expanded = building::expand_word(word, variables, '\\');
    require(word.find_first_of("$'\"\\") != std::string_view::npos || expanded == word,
            "a plain word stays as it is");
  }
  (void)building::expand_document(bytes, variables);
  require(!storage::IgnoreRules{bytes}.ignores(""), "the context itself is never ignored");
  (void)storage::IgnoreRules{bytes}.ignores("b/c/a");
}

const Parser dockerfile_parser{"dockerfile", dockerfiles, feed_dockerfile};

}  // namespace
}  // namespace hutch::fuzz
