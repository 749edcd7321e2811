#include <nlohmann/json.hpp>

#include <support/images.hpp>

#include "script.hpp"

using namespace hutch::test;
using Catch::Contains;

namespace {

const std::string base_template =
    image_tools + "busybox_root root; hutch template import base root > /dev/null; mkdir app\n";

}  // namespace

TEST_CASE("template build shows its steps, and its template starts a server") {
  const auto run = sh(base_template + R"(set -e
      printf 'FROM base\nARG A B\nRUN echo $A$B | tee /page\n' > app/Dockerfile
      export B=2
      hutch template build app --build-arg A=1 --build-arg B app >&2
      hutch template build app --build-arg A=1 --build-arg B app >&2 \
        --start 'httpd -f -p 127.0.0.1:8000 -h /' --ready 'nc 127.0.0.1 8000 < /dev/null'
      hutch run --template app -- wget -qO- http://127.0.0.1:8000/page)");
  INFO(run.err);
  CHECK(run.out == "12\n");
  CHECK_THAT(run.err, Contains("[line 3] RUN echo $A$B | tee /page\n12\nBuilt app") &&
                          Contains("[line 3, cached] RUN"));
}

TEST_CASE("a build that is killed leaves nothing that the next one keeps") {
  const auto run = sh(base_template + R"(
      printf 'FROM base\nRUN : > /first\nRUN echo begun; sleep 600\n' > app/Dockerfile
      hutch template build app app 2> log &
      until grep -qx begun log; do sleep 0.01; done
      kill -KILL $!; wait
      printf 'FROM base\nRUN : > /first\n' > app/Dockerfile
      hutch template build app app >&2
      hutch run --template app -- ls /first
      hutch template rm app; hutch template rm base; hutch template prune
      find "$HOME" -name first)");
  INFO(run.err);
  CHECK(run.out == "/first\n");
}

TEST_CASE("template build takes a Dockerfile on stdin, and prints an error as JSON") {
  const auto run = sh(base_template + R"(printf 'FROM base\nRUN echo $((6 * 7)); false' |
      hutch template build app -f - --json --quiet app)");
  const auto error = nlohmann::json::parse(run.out)["error"];
  CHECK(run.status == 125);
  CHECK(error["code"] == "hook_failed");
  CHECK_THAT(error["message"].get<std::string>(), Contains("Line 2") && Contains("42"));
}
