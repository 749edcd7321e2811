#include <hutch/embed/templates/building/dockerfile.hpp>
#include <hutch/embed/templates/building/words.hpp>
#include <hutch/storage/templates/ignore_rules.hpp>
#include <support/checks.hpp>

namespace hutch::building {
namespace {

using test::error_of;
using test::must;
using Strings = std::vector<std::string>;

template <class Kind>
Kind last_step(const std::string& instructions) {
  return std::get<Kind>(must(parse_dockerfile("FROM base\n" + instructions)).steps.back().action);
}

TEST_CASE("a Dockerfile is read as people save it") {
  const Recipe recipe = must(parse_dockerfile(
      "\xEF\xBB\xBF# syntax=docker/dockerfile:1\r\n\r\n  from base as First\r\nLABEL a=b\r\n"
      "run one \\  \r\n  # a comment\r\n\r\n  two\r\nUSER\tapp"));
  REQUIRE(recipe.steps.size() == 3);
  CHECK(std::get<From>(recipe.steps[0].action).stage_name == "first");
  CHECK(std::get<Run>(recipe.steps[1].action).shell == "one   two");
  CHECK(recipe.steps[1].line == 5);
  CHECK(std::get<SetUser>(recipe.steps[2].action).user == "app");
}

TEST_CASE("the escape directive counts only at the top") {
  const auto text = "FROM base\nRUN a\\\nRUN b`\nc\n";
  CHECK(must(parse_dockerfile(std::string{"# escape=`\n"} + text)).steps.back().text == "RUN bc");
  CHECK_FALSE(parse_dockerfile(std::string{"# hello\n# escape=`\n"} + text));
}

TEST_CASE("a RUN is a list only if it is valid JSON") {
  CHECK(last_step<Run>(R"(RUN ["a", "b c"])").argv == Strings{"a", "b c"});
  CHECK(last_step<Run>("RUN [ -f a ] || b").shell == "[ -f a ] || b");
}

TEST_CASE("a heredoc keeps its comments and backslashes") {
  CHECK(last_step<Run>("RUN cat <<A <<-'B' >f\n# a \\\nA\n\tb\n\tB\n").shell ==
        "cat <<A <<-'B' >f\n# a \\\nA\n\tb\n\tB\n");
  CHECK(last_step<Run>("RUN echo $((1 << 4)) '<<A'").shell == "echo $((1 << 4)) '<<A'");
  const auto copy = last_step<Copy>("COPY <<-\"name\" /dir/\n\t$text\nname");
  REQUIRE(copy.inline_files.size() == 1);
  CHECK(copy.inline_files[0].content == "$text\n");
  CHECK_FALSE(copy.inline_files[0].expands_variables);
}

TEST_CASE("what is not supported or malformed is refused with its line") {
  const std::string instruction =
      GENERATE("ONBUILD RUN a", "RUNN a", "RUN --mount=type=cache,target=/a b", "RUN", "RUN []",
               "ADD https://example.org/a /a", "ADD --from=a b c", "COPY a", "COPY --chown a b c",
               "ENV A", "ENV A=1 B", "ARG", "SHELL sh", "FROM a b", "FROM b AS first", "WORKDIR",
               "RUN <<EOF\nnever closed");
  INFO(instruction);
  const Error error = error_of(parse_dockerfile("FROM a AS first\n\n" + instruction));
  CHECK(error.code == Errc::invalid_argument);
  CHECK_THAT(error.message, Catch::StartsWith("Line 3: "));
}

TEST_CASE("a blank after the end of a heredoc is named") {
  CHECK_THAT(error_of(parse_dockerfile("FROM a\nRUN <<'EOF'\ntrue\nEOF \n")).message,
             Catch::Contains("blanks around EOF in line 4"));
}

TEST_CASE("the lines of .dockerignore may end in CR alone") {
  CHECK(storage::IgnoreRules{"# a\rone\rtwo\r"}.ignores("two"));
}

TEST_CASE("a Dockerfile begins with FROM") {
  CHECK_THAT(error_of(parse_dockerfile("ENV A=1\nFROM a")).message, Catch::StartsWith("Line 1: "));
  CHECK(error_of(parse_dockerfile("# nothing")).message == "It has no FROM");
}

TEST_CASE("words are expanded as a shell would") {
  const Env variables{{"A", "x/y.tar.gz"}, {"EMPTY", ""}};
  const auto expand = [&](std::string_view word) { return expand_word(word, variables, '\\'); };
  CHECK(must(expand(R"($A-${A}"$A \$ \a"'$A'\$A$)")) ==
        R"(x/y.tar.gz-x/y.tar.gzx/y.tar.gz $ \a$A$A$)");
  CHECK(must(expand("${NO:-${EMPTY:-b}} ${EMPTY-c} ${A:+d} ${NO+e}")) == "b  d ");
  CHECK(must(expand("${A#*/} ${A%.*} ${A%%.*}")) == "y.tar.gz x/y.tar x/y");
  CHECK(error_of(expand("${NO:?give it}")).message == "NO: give it");
  for (const char* malformed : {"${A", "${}", "'a", "\"a", "${A:1}"}) {
    CHECK_FALSE(expand(malformed));
  }
  CHECK(must(expand_document(R"('$A' "\$A" \n)", variables)) == R"('x/y.tar.gz' "$A" \n)");
}

TEST_CASE("the last pattern of .dockerignore that matches decides") {
  const storage::IgnoreRules rules{"# a\r\n/*.md\r\n!README.md\n**/cache/\n./out/**\n!out/*/keep"};
  for (const char* path : {"a.md", "cache", "a/b/cache/c", "out/a", "out/a/b"}) {
    CHECK(rules.ignores(path));
  }
  for (const char* path : {"README.md", "sub/a.md", "# a", "out", "out/a/keep/file"}) {
    CHECK_FALSE(rules.ignores(path));
  }
  CHECK(rules.may_keep_within("out/a"));
  CHECK_FALSE(rules.may_keep_within("cache"));
}

}  // namespace
}  // namespace hutch::building
