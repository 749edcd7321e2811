#include <cstdlib>
#include <frontends/server/fixture/served.hpp>
#include <optional>

#include <contract/subject.hpp>
#include <hutch/providers/e2b/e2b.hpp>

namespace hutch::test {
namespace {

std::optional<Served> server;

/// Gives each test case a server of its own.
struct ServerPerCase : Catch::TestEventListenerBase {
  using Base = Catch::TestEventListenerBase;
  using Base::Base;

  void sectionStarting(const Catch::SectionInfo& /*section*/) override { ++depth; }

  void sectionEnded(const Catch::SectionStats& /*stats*/) override {
    // The outermost section is the test case, and can still report how the server ended.
    if (--depth == 0) {
      server.reset();
    }
  }

  int depth = 0;
};

CATCH_REGISTER_LISTENER(ServerPerCase)

void point_provider_at(const client::ServerAddress& address) {
  ::setenv("E2B_API_URL", address.url.c_str(), 1);
  ::setenv("E2B_SANDBOX_URL", address.url.c_str(), 1);
  ::setenv("E2B_API_KEY", address.key.c_str(), 1);
  ::setenv("E2B_DOMAIN", "localhost", 1);
}

}  // namespace

const Subject& subject() {
  if (!server) {
    point_provider_at(server.emplace().address);
  }
  static const Subject e2b{
      .provider = [](const SessionContext& session) { return e2b_sandbox({.id = session.id}); }};
  return e2b;
}

}  // namespace hutch::test
