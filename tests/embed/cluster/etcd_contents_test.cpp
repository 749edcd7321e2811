#include <filesystem>

#include <fmt/core.h>

#include <hutch/platform/text/base64.hpp>
#include <hutch/storage/record.hpp>
#include <hutch/supervisor/store/session_record.hpp>

#include "joined.hpp"

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;

namespace {

std::string naming(const std::string& key) {
  return fmt::format(R"({{"key":"{}"}})", to_base64(key));
}

struct WithVariables : Joinable {
  static SessionOptions secret() { return {.env = {{"TOKEN", "top-secret-value"}}}; }

  static std::string token_in(const Member& through, const std::string& session) {
    REQUIRE(eventually([&] { return through->sandbox(session).has_value(); }));
    return must(must(through->find(session)).exec({.shell = "printf $TOKEN"})).out;
  }

  /// The bytes of a session's record in etcd.
  std::string stored(const std::string& session) const {
    return from_base64(etcd.field("value", "kv/range", naming("/hutch/sessions/" + session)))
        .value();
  }

  /// Stores a session in format 1, which had its variables in the clear.
  void store_in_the_clear(const std::string& session) const {
    using storage::Record;
    const auto current = must(Record::decode(stored(session), {"ownership", 2}, "It"));
    auto record = must(storage::decode_session(current.text("session"), "It"));
    record.options.env = secret().env;
    Record old;
    old.add("node", current.text("node"));
    old.add("epoch", current.text("epoch"));
    old.add("session", storage::encode_session(record));
    etcd.post("kv/put",
              fmt::format(R"({{"key":"{}","value":"{}"}})", to_base64("/hutch/sessions/" + session),
                          to_base64(old.encode({"ownership", 1}))));
    REQUIRE(is_in_the_clear(session));
  }

  bool is_in_the_clear(const std::string& session) const {
    return stored(session).find("top-secret") != std::string::npos;
  }

  void replace_certificates() const {
    std::filesystem::rename(directory / "certs", directory / "old-certs");
    must(cluster::make_certificates(directory / "certs"));
  }
};

struct SmallEtcd : Joinable {
  SmallEtcd() : Joinable({.arguments = {"--quota-backend-bytes=2000000"}}) {}
};

}  // namespace

TEST_CASE_METHOD(WithVariables,
                 "variables are encrypted in etcd, also those that were stored in the clear") {
  auto owner = node("a", 2s);
  must(owner->sandbox("s", secret()));
  CHECK_FALSE(is_in_the_clear("s"));
  lose(owner);
  store_in_the_clear("s");

  const auto encrypted = [&] { return !is_in_the_clear("s"); };
  SECTION("by their node, when it starts") {
    owner.start();
    CHECK(eventually(encrypted));
    CHECK(token_in(owner, "s") == "top-secret-value");
  }
  SECTION("by any node that starts, if theirs is dead") {
    const auto other = node("b", 4s);
    CHECK(eventually(encrypted));
    CHECK(token_in(other, "s") == "top-secret-value");
  }
}

TEST_CASE_METHOD(WithVariables,
                 "a node that restarts with new certificates encrypts its variables anew") {
  auto owner = node("a", 4s);
  must(owner->sandbox("s", secret()));
  owner.stop();
  const auto before = stored("s");
  replace_certificates();
  owner.start();
  REQUIRE(eventually([&] { return stored("s") != before; }));

  const auto other = node("b", 4s);
  lose(owner);
  CHECK(token_in(other, "s") == "top-secret-value");
}

TEST_CASE_METHOD(WithVariables, "a dead node's session is not started without its variables") {
  auto owner = node("a", 2s);
  must(owner->sandbox("s", secret()));
  must(owner->sandbox("doomed", secret()));
  lose(owner);
  replace_certificates();
  auto other = node("b", 4s);
  must(other.cluster.forget(owner.id()));

  const auto error = error_of(other->sandbox("s"));
  CHECK(error.code == Errc::node_unavailable);
  CHECK_THAT(error.message, Catch::Contains("old-node-key.pem"));
  CHECK(eventually([&] { return must(other->find("doomed")).destroy().has_value(); }));

  other.stop();
  std::filesystem::copy_file(directory / "old-certs/node-key.pem",
                             directory / "certs/old-node-key.pem");
  other.start();
  CHECK(token_in(other, "s") == "top-secret-value");
}

TEST_CASE_METHOD(Joinable,
                 "a node whose lease etcd revokes early keeps the sessions that it serves") {
  const auto owner = node("a", 12h);  // It will not renew, and so find out, during the test.
  const auto box = must(owner->sandbox("s"));
  must(box.snapshot());
  const auto lease = etcd.field("lease", "kv/range", naming("/hutch/nodes/alive/" + owner.id()));
  const auto other = node("b", 4s);
  etcd.post("lease/revoke", fmt::format(R"({{"ID":"{}"}})", lease));

  Result<Sandbox> found = box;
  REQUIRE(eventually([&] {
    found = other->find("s");
    return found ? found->info().value_or(SandboxInfo{}).epoch == 2
                 : found.error().message.find("time to return") == std::string::npos;
  }));
  CHECK(error_of(found).code == Errc::node_unavailable);
  CHECK(must(other->list()).at(0).epoch == 1);
}

TEST_CASE_METHOD(SmallEtcd, "a full etcd refuses changes plainly, and harms no sandbox") {
  const auto owner = node("a", 12s);
  const auto box = must(owner->sandbox("s"));
  must(box.files().write("note", "kept"));
  const auto unstarted = must(owner->sandbox("unstarted"));
  etcd.fill();

  REQUIRE(eventually([&] { return !owner.cluster.health(); }));
  const auto error = error_of(owner.cluster.health());
  CHECK(error.code == Errc::resource_exhausted);
  CHECK_THAT(error.message, Catch::Contains("alarm disarm"));
  CHECK(error_of(box.destroy()) == error);
  CHECK(error_of(box.destroy({.force = true})) == error);
  CHECK(error_of(owner->sandbox("new")) == error);
  CHECK(error_of(unstarted.start()) == error);
  must(box.stop());
  CHECK(must(must(client()->find("s")).files().read("note")) == "kept");

  etcd.free_space();
  CHECK(eventually([&] { return owner.cluster.health().has_value(); }));
  must(unstarted.start());
  must(box.destroy());
}
