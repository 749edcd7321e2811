#include <algorithm>
#include <set>

#include "joined.hpp"

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;

TEST_CASE_METHOD(Joinable, "a session is served alike by its owner, another node and a client") {
  const auto owner = node("a");
  const auto home = must(owner->sandbox("s"));
  const auto other = node("b");
  const auto outsider = client();
  must(home.files().write("note", "hello"));

  for (const auto* member : {&owner, &other, &outsider}) {
    const auto box = must((*member)->sandbox("s"));
    CHECK(box.uid() == home.uid());
    CHECK(must((*member)->find(home.uid())).session() == "s");
    CHECK(must(box.exec({.shell = "cat note"})).out == "hello");
    CHECK(must(box.info()).node == owner.id());
    CHECK(must(box.info()).epoch == 1);
    CHECK(error_of(box.files().read("absent")) == error_of(home.files().read("absent")));
    CHECK(error_of((*member)->find("absent")).code == Errc::not_found);

    CHECK(box.capabilities().users);
    CHECK(error_of(box.exec({.shell = "true", .user = "absent"})).code == Errc::invalid_argument);
    CHECK(error_of(box.files().as("absent").read("note")).code == Errc::invalid_argument);

    const auto cat = must(box.spawn({.argv = {"cat"}, .open_stdin = true}));
    must(cat.write("in"));
    must(cat.close_stdin());
    CHECK(must(cat.wait()).out == "in");

    const auto upload = must(box.files().open_write("big"));
    must(upload.write(std::string(3 << 20, 'x')));
    must(upload.finish());
    CHECK(must(box.files().read("big")).size() == 3 << 20);
  }
  CHECK(callbacks == 1);

  const auto away = must(other->find("s"));
  const auto keep = [](Hook hook) { return hook; };
  must(home.set_on_start(keep));
  CHECK(error_of(away.set_on_start(keep)).code == Errc::feature_not_supported);

  const auto fork = must(away.fork("f"));
  CHECK(must(fork.files().read("note")) == "hello");
  CHECK(must(outsider->find("f")).uid() == fork.uid());
  const auto elsewhere = must(outsider->sandbox("t"));
  for (const Sandbox& copy : must(away.fork_many(2))) {
    must(copy.files().remove("note"));
    CHECK(must(copy.diff()).entries.at(0).kind == ChangeKind::removed);
    must(copy.destroy());
  }
  REQUIRE(must(elsewhere.info()).node == other.id());
  CHECK(error_of(away.clone("t")).code == Errc::already_exists);

  must(away.destroy());
  CHECK(error_of(home.start()).code == Errc::destroyed);
  CHECK(must(must(outsider->find(home.uid())).status()) == Status::destroyed);
  CHECK(error_of(outsider->find("s")).code == Errc::not_found);
  CHECK(must(other->sandbox("s")).uid() != home.uid());
  CHECK(error_of(away.exec({.shell = "true"})).code == Errc::destroyed);
}

TEST_CASE_METHOD(Joinable, "racing first requests make one sandbox each, and all nodes list them") {
  const auto a = node("a");
  const auto b = node("b");
  const auto c = node("c");
  constexpr int sessions = 30;
  std::vector<Pending<Sandbox>> racing;
  for (int session = 0; session < sessions; ++session) {
    for (const auto* member : {&a, &b, &c}) {
      racing.push_back((*member)->sandbox_async(std::to_string(session)));
    }
  }
  std::set<std::string> uids;
  for (auto& opening : racing) {
    uids.insert(must(opening.get()).uid());
  }
  CHECK(uids.size() == sessions);
  CHECK(callbacks == sessions);

  for (const auto* member : {&a, &b, &c}) {
    std::set<std::string> listed;
    std::set<std::string> owners;
    for (const auto& info : must((*member)->list())) {
      CHECK(listed.insert(info.uid).second);
      owners.insert(info.node);
    }
    CHECK(listed == uids);
    CHECK(owners.size() > 1);
  }
  CHECK(eventually([&] {
    std::size_t load = 0;
    for (const auto& info : must(a.cluster.nodes())) {
      load += info.sessions;
    }
    return load == sessions;
  }));
}

TEST_CASE_METHOD(Joinable, "a session that is refused, or finds no room, leaves no trace") {
  const auto outsider = client();
  CHECK(error_of(outsider->sandbox("s")).code == Errc::resource_exhausted);
  const auto a = node("a", 1min, 1);
  const auto b = node("b", 1min, 1);

  CHECK(error_of(b->sandbox("s", {.profile = "refused"})).message == "Not that profile");
  CHECK(error_of(b->sandbox("s", {.env = {{"=", "x"}}})).code == Errc::invalid_argument);
  CHECK(error_of(b->sandbox("")).code == Errc::invalid_argument);
  CHECK(error_of(b->find("s")).code == Errc::not_found);

  const auto first = must(b->sandbox("s"));
  CHECK(must(must(b->sandbox("t")).info()).node != must(first.info()).node);
  CHECK(error_of(b->sandbox("u")).code == Errc::resource_exhausted);
  must(first.destroy());
  must(b->sandbox("u"));
}

TEST_CASE_METHOD(Joinable, "a runtime that cannot join says why") {
  const auto why = [](RuntimeOptions options, const ClusterOptions& joining) {
    options.cluster = Cluster{joining};
    return error_of(Runtime{std::move(options)}.health());
  };
  auto options = joining();
  CHECK_THAT(why(serving("a"), options).message, Catch::Contains("address to listen on"));
  options.listen = "0.0.0.0:1";
  CHECK_THAT(why(serving("a"), options).message, Catch::Contains("advertise"));
  options.listen = "127.0.0.1:0";
  CHECK_THAT(why({.sandbox = serving("a").sandbox}, options).message,
             Catch::Contains("state directory"));
  CHECK_THAT(why({}, options).message, Catch::Contains("client"));
  options.certificates = directory / "absent";
  CHECK(why(serving("a"), options).code == Errc::invalid_config);
  CHECK(error_of(Cluster{options}.nodes()).code == Errc::not_ready);

  const auto member = client();
  CHECK(error_of(Runtime{{.cluster = member.cluster}}.health()).code == Errc::invalid_config);
}

TEST_CASE_METHOD(Joinable, "the example joins a cluster and uses another node's session") {
  const auto owner = node("a");
  must(must(owner->sandbox("s")).files().write("note", ""));

  const Runtime host{{.sandbox = [](const SessionContext& /*session*/) { return host_sandbox(); }}};
  const auto run = must(must(host.sandbox("example"))
                            .exec({.argv = {CLUSTER_EXAMPLE, etcd.url(), directory / "certs",
                                            directory / "b", "s"}}));
  CHECK(run.err.empty());
  CHECK(run.out == "note\nThat ran on another node, in a cluster of 2\n");
}

TEST_CASE_METHOD(Joinable, "a session whose lifetime ends while its node is down opens anew") {
  auto owner = node("a", 4s);
  const auto box =
      must(owner->sandbox("s", {.expiry = {.lifetime = 2s, .on_lifetime = ExpiryAction::destroy}}));
  const auto end = Time::clock::now() + 2s;
  const auto other = node("b", 4s);
  owner.stop();
  REQUIRE(eventually([&] { return Time::clock::now() > end; }));

  if (GENERATE(false, true)) {
    owner.start();
  } else {
    REQUIRE(eventually([&] { return other->sandbox("s").has_value(); }));
  }
  const auto fresh = must(other->sandbox("s"));
  CHECK(fresh.uid() != box.uid());
  CHECK_FALSE(must(fresh.start()).replaced);
  CHECK(error_of(must(other->find(box.uid())).start()).code == Errc::destroyed);
}
