#include <atomic>

#include "joined.hpp"

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;

namespace {

/// The session "s" has a file that only the node `owner` has.
struct WithFile : Joinable {
  WithFile() { must(must(owner->sandbox("s")).files().write("note", "kept")); }

  Member owner = node("a", 4s);
};

/// The sandbox, once it says that it waits. A node's own table may lag behind etcd.
Sandbox waiting_sandbox(const Member& through, const std::string& session) {
  REQUIRE(eventually([&] { return through->find(session).has_value(); }));
  const auto box = must(through->find(session));
  const auto error = error_of(box.exec({.shell = "touch ran"}));
  CHECK(error.code == Errc::node_unavailable);
  CHECK_THAT(error.message, Catch::Contains("hutch cluster forget"));
  return box;
}

}  // namespace

TEST_CASE_METHOD(WithFile, "a session waits for the silent node that alone has its files") {
  const auto other = node("b", 4s);
  lose(owner);
  const auto box = waiting_sandbox(other, "s");
  CHECK(error_of(box.start()).code == Errc::node_unavailable);
  CHECK(error_of(other->sandbox("s")).code == Errc::node_unavailable);
  CHECK(must(other->list()).at(0).node == owner.id());

  owner.start();
  REQUIRE(eventually([&] { return box.status().has_value(); }));
  CHECK(must(box.exec({.shell = "cat *"})).out == "kept");
  CHECK(must(box.info()).epoch == 1);
}

TEST_CASE_METHOD(WithFile,
                 "a session that has nothing to lose does not wait, and reports no loss") {
  must(must(owner->find("s")).snapshot("seed"));
  must(owner->sandbox("unstarted", {.env = {{"KEPT", "kept"}}}));
  must(must(owner->find("s")).fork("fork"));
  const auto other = node("b", 4s);
  lose(owner);

  REQUIRE(eventually([&] { return other->sandbox("unstarted").has_value(); }));
  CHECK(must(must(other->find("unstarted")).exec({.shell = "echo $KEPT"})).out == "kept\n");
  // A fork has files from the outset, though it has never been started.
  waiting_sandbox(other, "fork");
  const auto box = must(other->find("s"));
  const auto error = error_of(box.files().read("note"));
  CHECK(error.code == Errc::files_lost);
  CHECK_THAT(error.message, Catch::Contains("the checkpoint 'seed', taken at 2"));
  CHECK(must(box.files().read("note")) == "kept");
}

TEST_CASE_METHOD(WithFile, "a waiting session can be destroyed, with its hook, in a full cluster") {
  std::atomic<int> hooks = 0;
  auto options = serving("b");
  options.sandbox = [&](const SessionContext& session) {
    return SandboxSpec{.provider = local_sandbox({.id = session.id}),
                       .on_destroy = [&](const HookContext& /*hook*/) { ++hooks; }};
  };
  auto address = joining();
  address.listen = "127.0.0.1:0";
  address.takeover_time = 4s;
  address.capacity = 1;
  const Member other{options, address};
  lose(owner);
  const auto outsider = client();
  must(other->sandbox("filling"));
  const auto box = waiting_sandbox(outsider, "s");

  REQUIRE(eventually([&] { return box.destroy().has_value(); }));
  CHECK(hooks == 1);
  CHECK(error_of(box.start()).code == Errc::destroyed);
  CHECK(error_of(outsider->find("s")).code == Errc::not_found);
}

TEST_CASE_METHOD(WithFile, "a forgotten node's session starts elsewhere, and reports that once") {
  must(must(owner->sandbox("unasked")).files().write("note", "kept"));
  auto other = node("b", 4s);
  const auto outsider = client();
  CHECK(error_of(outsider.cluster.forget(owner.id())).code == Errc::not_ready);
  CHECK(error_of(outsider.cluster.forget("nobody")).code == Errc::not_found);
  lose(owner);
  const auto box = waiting_sandbox(outsider, "s");

  CHECK(must(outsider.cluster.forget(owner.id())).sessions == 2);
  CHECK(must(box.info()).node == other.id());
  std::optional<Member> third;
  SECTION("at once") {}
  SECTION("after a restart") {
    other.stop();
    other.start();
    REQUIRE(eventually([&] { return box.status().has_value(); }));
  }
  SECTION("after a drain") {
    auto address = joining();
    address.listen = "127.0.0.1:0";
    third.emplace(serving("c"), address);
    CHECK(must(other.cluster.drain()).moved == 1);
  }
  CHECK(error_of(box.connect(80)).code == Errc::files_lost);
  const auto error = error_of(box.exec({.shell = "touch ran"}));
  CHECK(error.code == Errc::files_lost);
  CHECK_THAT(error.message, Catch::Contains("none of its earlier files"));
  CHECK(must(box.exec({.shell = "ls"})).out.empty());
  CHECK_FALSE(must(box.start()).replaced);

  // A node that returns keeps what nobody asked for, and is waited for again.
  owner.start();
  CHECK(must(must(owner->find("unasked")).files().read("note")) == "kept");
  lose(owner);
  if (!third) {
    waiting_sandbox(outsider, "unasked");
  }
}
