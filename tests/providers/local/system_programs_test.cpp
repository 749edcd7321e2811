#include <filesystem>

#include <hutch/hutch.hpp>
#include <support/checks.hpp>

namespace hutch::test {

TEST_CASE("the host's programs find their packages' settings, and a login shell keeps PATH") {
  Runtime runtime{{.sandbox = [](const SessionContext&) { return local_sandbox(); }}};
  const auto box = must(runtime.sandbox("settings"));
  const auto succeeds = [&](const std::string& shell) {
    const auto run = must(box.exec({.shell = shell}));
    UNSCOPED_INFO(run.err);
    return run.ok();
  };
  CHECK(succeeds(R"sh(test "$(bash -lc 'echo $PATH')" = "$PATH")sh"));
  if (std::filesystem::exists("/etc/debian_version")) {
    CHECK(succeeds("test -s /etc/debian_version"));
    CHECK(
        succeeds("OPENSSL_CONF=/etc/ssl/openssl.cnf openssl req -x509 -newkey ed25519 -nodes "
                 "-keyout key -out certificate -subj /CN=localhost"));
  }
}

}  // namespace hutch::test
