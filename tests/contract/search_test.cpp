#include <string>
#include <vector>

#include <fmt/core.h>

#include <contract/subject.hpp>

namespace hutch::test {
namespace {

struct SearchContract : Contract {
  SearchContract() {
    must(box.files().write_all({{"p/.git/info/exclude", "private\n"},
                                {"p/.git/config", "needle"},
                                {"p/.gitignore", "*.log\n/build/\n"},
                                {"p/.hidden", "needle"},
                                {"p/build/out.c", "needle"},
                                {"p/private", "needle"},
                                {"p/src/.gitignore", "!kept.log\n"},
                                {"p/src/binary.c", std::string{"needle\0", 7}},
                                {"p/src/build/main.c", "one\ntwo Needle\nthree\n"},
                                {"p/src/kept.log", "needle"},
                                {"p/src/other.log", "needle"}}));
  }

  std::string paths(FileQuery query) const {
    std::string all;
    for (const auto& entry : must(box.files().find(std::move(query))).entries) {
      all += entry.path + ' ';
    }
    return all;
  }

  std::string lines(TextQuery query) const {
    std::string all;
    for (const auto& file : must(box.files().grep(std::move(query))).files) {
      for (const auto& line : file.lines) {
        all += fmt::format("{}:{}:{} ", file.path, line.number, line.text);
      }
    }
    return all;
  }
};

TEST_CASE_METHOD(SearchContract, "find gives the files that Git does not ignore", "[files]") {
  CHECK(paths({.path = "p"}) ==
        ".gitignore .hidden src/.gitignore src/binary.c src/build/main.c src/kept.log ");
  CHECK(paths({.path = "p/src", .globs = {"*.{log,c}", "!bin*"}}) == "build/main.c kept.log ");
  CHECK(paths({.path = "p/build"}) == "out.c ");
  CHECK(paths({.path = "p", .globs = {"*.log"}, .include_ignored = true}) ==
        "src/kept.log src/other.log ");
  CHECK(paths({.path = "p", .directories = true, .depth = 1}) == ".git .gitignore .hidden src ");

  const auto first = must(box.files().find({.path = "p", .limit = 1}));
  CHECK(first.entries.at(0).size == 14);
  CHECK(first.total == 6);
  CHECK(first.left_out.ignored == 3);
  CHECK(error_of(box.files().find({.path = "absent"})).code == Errc::not_found);
  CHECK(error_of(box.files().find({.path = "p/private"})).code == Errc::invalid_argument);
}

TEST_CASE_METHOD(SearchContract, "grep gives the matching lines of those files", "[files]") {
  CHECK(lines({.pattern = "ne+dle$", .path = "p", .ignore_case = true}) ==
        ".hidden:1:needle src/build/main.c:2:two Needle src/kept.log:1:needle ");
  CHECK(lines({.pattern = "two", .path = "p/src/build/main.c", .before = 1}) ==
        ":1:one :2:two Needle ");
  CHECK(must(box.files().grep({.pattern = "needle", .path = "p"})).left_out.binary == 1);
  CHECK(must(box.files().grep({.pattern = "needle", .path = "p", .limit = 1})).truncated);
  CHECK(error_of(box.files().grep({.pattern = "(", .path = "p"})).code == Errc::invalid_argument);
}

}  // namespace
}  // namespace hutch::test
