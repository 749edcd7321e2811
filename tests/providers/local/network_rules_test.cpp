#include <hutch/embed/runtime.hpp>
#include <hutch/providers/local/local.hpp>
#include <support/checks.hpp>

namespace hutch::test {
namespace {

TEST_CASE("a session cannot narrow its network to a host that the provider denies") {
  const Runtime runtime{{.sandbox = [](const SessionContext&) {
    return local_sandbox({.allow = {"*.example.test:443", "[::1]"}});
  }}};
  const auto box = must(runtime.sandbox("s", {.allow = HostRules{"a.example.test", "b.test"}}));
  CHECK(must(box.info()).allow == HostRules{"a.example.test:443"});
  CHECK_THAT(must(box.instructions()), !Catch::Contains("b.test"));

  for (const char* denied : {"b.test", "a.example.test:80", "*.test:22"}) {
    const auto error = error_of(box.narrow_network(HostRules{"[::1]:80", denied}));
    CHECK(error.code == Errc::permission_denied);
    CHECK_THAT(error.message, Catch::Contains(denied));
  }
  CHECK(error_of(box.narrow_network(HostRules{"not a host"})).code == Errc::invalid_argument);
  CHECK(must(box.info()).allow == HostRules{"a.example.test:443"});

  must(box.narrow_network(HostRules{"*", "[::1]:80"}));
  CHECK(must(box.info()).allow == HostRules{"*.example.test:443", "[::1]:80"});
}

}  // namespace
}  // namespace hutch::test
