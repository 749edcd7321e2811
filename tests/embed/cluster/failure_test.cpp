#include <algorithm>
#include <barrier>
#include <csignal>
#include <future>

#include <hutch/supervisor/cluster/directory/directory.hpp>

#include "joined.hpp"

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;

namespace {

bool has_superseded_copy(const Member& member, const std::string& uid) {
  const auto checkpoints = must(member->checkpoints().list());
  return std::any_of(checkpoints.begin(), checkpoints.end(),
                     [&](const auto& info) { return info.uid == uid && info.superseded; });
}

bool runs_a_command(const Sandbox& box) {
  const auto processes = must(box.processes());
  return std::any_of(processes.begin(), processes.end(),
                     [](const ProcessInfo& process) { return process.running; });
}

/// Does what etcd may do with the claim of a fork after the node has stopped waiting for it.
void claim_late(const PrivateEtcd& etcd, const std::string& node, const std::string& session) {
  std::promise<Result<cluster::Swap>> swap;
  const auto directory = must(cluster::Directory::open({.endpoints = etcd.urls()}));
  directory->claim(node, {.id = session, .uid = make_uid(), .provider = "local"},
                   [&](Result<cluster::Swap> outcome) { swap.set_value(std::move(outcome)); });
  REQUIRE(must(swap.get_future().get()).applied);
}

/// Has `caller` start a sandbox, and end while the start is under way. `home` is the owner's
/// handle.
void lose_the_reply_to_a_start(const Sandbox& home, Member caller) {
  const auto meeting = std::make_shared<std::barrier<>>(2);
  must(home.set_on_start([meeting](const Hook& /*previous*/) -> Hook {
    return [meeting](const auto& /*context*/) -> Result<void> {
      meeting->arrive_and_wait();
      meeting->arrive_and_wait();
      return {};
    };
  }));
  auto starting = must(caller->find(home.uid())).start_async();
  meeting->arrive_and_wait();
  caller.stop();
  meeting->arrive_and_wait();
  CHECK_FALSE(starting.get());
  must(home.set_on_start([](const Hook& /*previous*/) { return Hook{}; }));
}

/// One of each thing that a caller keeps open between requests.
struct KeptOpen {
  explicit KeptOpen(const Sandbox& box)
      : upload(must(box.files().open_write("/tmp/unfinished"))),
        watch(must(box.files().watch("/tmp"))),
        output(must(must(box.spawn({.argv = {"true"}})).subscribe())) {}

  void check_ended_with(Errc code) const {
    CHECK(error_of(upload.write("astray")).code == code);
    CHECK(error_of(upload.finish()).code == code);
    CHECK(error_of(upload.read()).code == code);
    CHECK(error_of(watch.next()).code == code);
    CHECK(error_of(output.next()).code == code);
  }

  Stream upload;
  Watch watch;
  Subscription output;
};

}  // namespace

TEST_CASE_METHOD(Joinable, "a node that returns in time keeps its sessions and their files") {
  auto owner = node("a");
  const auto uid = must(owner->sandbox("s")).uid();
  const auto other = node("b");
  const auto box = must(other->find("s"));
  const KeptOpen before{box};
  auto under_way = box.exec_async({.shell = "echo once >>runs; sleep 100"});
  REQUIRE(eventually([&] { return box.files().read("runs") == "once\n"; }));

  owner.stop();
  CHECK(error_of(under_way.get()).code == Errc::node_unavailable);
  CHECK(error_of(box.status()).code == Errc::node_unavailable);
  CHECK(error_of(other->sandbox("s")).code == Errc::node_unavailable);
  CHECK(must(must(other->sandbox("new")).info()).node == other.id());
  const auto listed = must(other->list());
  REQUIRE(listed.size() == 2);
  CHECK(listed[0].uid == uid);
  CHECK(listed[0].status == Status::error);

  owner.start();
  REQUIRE(eventually([&] { return box.status().has_value(); }));
  CHECK_FALSE(must(box.start()).replaced);
  CHECK(must(box.files().read("runs")) == "once\n");
  CHECK(must(box.info()).epoch == 1);
  const KeptOpen after{box};
  before.check_ended_with(Errc::sandbox_lost);
}

TEST_CASE_METHOD(Joinable,
                 "a silent node's session starts from its checkpoint, and the node gives it up") {
  auto owner = node("a", 4s);
  const auto home = must(owner->sandbox("s", {.metadata = {{"team", "red"}}}));
  must(home.files().write("saved", "1"));
  must(home.snapshot());
  must(home.files().write("unsaved", "2"));
  const auto doomed_uid = must(owner->sandbox("doomed")).uid();
  const auto other = node("b", 4s);
  const auto box = must(other->find("s"));
  const auto doomed = must(other->find("doomed"));
  const KeptOpen in_box{box};
  const KeptOpen in_doomed{doomed};
  owner.stop();

  REQUIRE(eventually([&] { return box.status().has_value(); }));
  in_box.check_ended_with(Errc::sandbox_lost);
  lose_the_reply_to_a_start(box, client());
  CHECK(must(box.start()).replaced);
  CHECK_FALSE(must(box.start()).replaced);
  CHECK(must(box.exec({.shell = "ls"})).out == "saved\n");
  const auto info = must(box.info());
  CHECK(info.uid == home.uid());
  CHECK(info.node == other.id());
  CHECK(info.epoch == 2);
  CHECK(info.metadata.at("team") == "red");
  must(doomed.destroy());
  in_doomed.check_ended_with(Errc::sandbox_lost);

  owner.start();
  CHECK(has_superseded_copy(owner, box.uid()));
  CHECK(must(must(owner->sandbox("s")).exec({.shell = "ls"})).out == "saved\n");
  CHECK(error_of(must(owner->find(doomed_uid)).start()).code == Errc::destroyed);
  CHECK(must(owner->list()).size() == 1);
}

TEST_CASE_METHOD(Joinable, "the first node up after a power cut leaves the others their sessions") {
  auto owner = node("a", 2s);
  REQUIRE(eventually([&] { return owner->sandbox("s").has_value(); }));
  const auto outsider = client();
  owner.stop();
  REQUIRE(eventually([&] { return !must(outsider.cluster.nodes()).at(0).alive; }));
  CHECK(error_of(client()->find("s")).code == Errc::node_unavailable);

  const auto first = node("b");
  const auto own = must(first->sandbox("own"));
  CHECK(error_of(first->sandbox("s")).code == Errc::node_unavailable);
  // Its refusal does not make it pass for a node that is down.
  const auto later = client();
  CHECK_THAT(error_of(later->find("s")).message, Catch::Contains("time to return"));
  CHECK(must(later->list()).at(1).status == must(own.status()));

  owner.start();
  Result<SandboxInfo> info;
  REQUIRE(eventually([&] {
    info = first->find("s").and_then([](const Sandbox& box) { return box.info(); });
    return info.has_value();
  }));
  CHECK(info->node == owner.id());
  CHECK(info->epoch == 1);
}

TEST_CASE_METHOD(Joinable, "an outage of etcd stops only what needs it") {
  const auto owner = node("a");
  const auto home = must(owner->sandbox("s"));
  const auto other = node("b");
  const auto outsider = client();
  const auto known = must(other->find("s"));
  must(known.start());

  etcd.stop();
  auto opening = other->sandbox_async("new");
  CHECK(must(must(outsider->find("s")).info()).uid == home.uid());
  CHECK(error_of(opening.get()).code == Errc::node_unavailable);
  CHECK(must(known.exec({.shell = "echo on"})).out == "on\n");
  must(known.set_lifetime(1h, ExpiryAction::destroy));
  CHECK(must(outsider->list()).size() == 1);
  must(owner.cluster.health());
  must(outsider.cluster.health());

  etcd.start();
  must(other->sandbox("new"));
  must(known.destroy());
}

TEST_CASE_METHOD(Joinable,
                 "a destroy that etcd does not answer never leaves a session two sandboxes") {
  const auto owner = node("a");
  const auto box = must(owner->sandbox("s"));
  must(box.files().write("note", "old"));
  const auto parent = must(owner->sandbox("parent"));
  const auto outsider = client();

  etcd.signal(SIGSTOP);
  auto cloning = parent.clone_async("clone");
  CHECK(error_of(box.destroy()).code == Errc::node_unavailable);
  CHECK(error_of(cloning.get()).code == Errc::node_unavailable);
  CHECK(error_of(box.files().read("note")).code == Errc::node_unavailable);
  etcd.signal(SIGCONT);

  // Whether etcd still carries it out is etcd's choice.
  REQUIRE(eventually([&] { return box.status().has_value(); }));
  const bool survived = box.files().read("note").has_value();
  const auto current = must(outsider->sandbox("s"));
  CHECK((current.uid() == box.uid()) == survived);
  CHECK(current.files().read("note").has_value() == survived);
  must(box.destroy());
  CHECK(error_of(outsider->find("clone")).code == Errc::not_found);
}

TEST_CASE_METHOD(Joinable, "a fork whose claim reaches etcd too late leaves no session") {
  auto owner = node("a");
  must(must(owner->sandbox("s")).files().write("note", "copied"));
  const auto unstarted = must(must(owner->find("s")).clone("unstarted")).uid();
  claim_late(etcd, owner.id(), "sought");
  claim_late(etcd, owner.id(), "retried");
  if (GENERATE(false, true)) {
    owner.stop();
    owner.start();
  }

  CHECK(must(owner->list()).size() == 2);
  CHECK(error_of(owner->find("sought")).code == Errc::not_found);
  const auto parent = must(owner->find("s"));
  CHECK(must(must(parent.fork("retried")).files().read("note")) == "copied");
  CHECK(error_of(parent.fork("unstarted")).code == Errc::already_exists);
  CHECK(must(owner->find("unstarted")).uid() == unstarted);
}

TEST_CASE_METHOD(Joinable, "past its deadline a node serves nothing, until it hears from etcd") {
  const auto owner = node("a", 4s);
  const auto box = must(owner->sandbox("s"));
  must(box.files().write("note", "kept"));
  const KeptOpen before{box};
  auto under_way = box.exec_async({.shell = "sleep 100"});

  etcd.signal(SIGSTOP);
  CHECK(error_of(under_way.get()).code == Errc::node_unavailable);
  CHECK(error_of(box.files().read("note")).code == Errc::node_unavailable);
  CHECK(error_of(owner.cluster.health()).code == Errc::node_unavailable);
  etcd.signal(SIGCONT);

  REQUIRE(eventually([&] { return box.files().read("note") == "kept"; }));
  must(owner.cluster.health());
  CHECK_FALSE(must(box.start()).replaced);
  CHECK(eventually([&] { return !runs_a_command(box); }));
  before.check_ended_with(Errc::node_unavailable);
  before.upload.close();
  CHECK(error_of(before.upload.write("closed")).code == Errc::not_found);
}

TEST_CASE_METHOD(Joinable, "what a peer that has gone had open is freed") {
  const auto owner = node("a");
  const auto home = must(owner->sandbox("s"));
  auto outsider = client();
  const auto box = must(outsider->find("s"));
  const auto background = must(box.spawn({.argv = {"sleep", "100"}}));
  auto attached = box.exec_async({.shell = "sleep 100"});
  auto followed = box.exec_async({.shell = "sleep 100"}, {.on_stdout = [](std::string_view) {}});
  must(home.files().write("note", "text"));
  std::vector<Stream> streams;
  while (auto stream = box.files().open_read("note")) {
    streams.push_back(std::move(*stream));
  }
  REQUIRE(must(home.processes()).size() == 3);
  CHECK(error_of(home.files().open_read("note")).code == Errc::resource_exhausted);

  outsider.stop();
  CHECK_FALSE(attached.get());
  CHECK_FALSE(followed.get());
  CHECK(eventually([&] { return must(home.processes()).size() == 1; }));
  CHECK(must(home.processes()).at(0).pid == background.pid());
  CHECK(eventually([&] { return home.files().open_read("note").has_value(); }));
}

TEST_CASE_METHOD(Joinable, "a node brings the sessions that it had before it joined") {
  const auto first = node("a");
  must(must(first->sandbox("taken")).files().write("note", "the cluster's"));
  std::string taken_uid;
  {
    const Runtime alone{serving("b")};
    must(must(alone.sandbox("free")).files().write("note", "brought"));
    const auto taken = must(alone.sandbox("taken"));
    must(taken.files().write("note", "its own"));
    taken_uid = taken.uid();
  }
  const auto second = node("b");

  const auto brought = must(first->find("free"));
  CHECK_FALSE(must(brought.start()).replaced);
  CHECK(must(brought.files().read("note")) == "brought");
  CHECK(must(must(second->find("taken")).files().read("note")) == "the cluster's");
  CHECK(has_superseded_copy(second, taken_uid));
}

TEST_CASE_METHOD(Joinable,
                 "a drain destroys a session whose lifetime ended while its node was down") {
  auto owner = node("a");
  const auto box = must(owner->sandbox("s", {.expiry = {.lifetime = 2s}}));
  const auto due = must(box.info()).expires_at.value();
  owner.stop();
  const auto other = node("b");
  REQUIRE(eventually([&] { return Time::clock::now() > due; }));

  owner.start();
  CHECK(must(owner.cluster.drain()).moved == 0);
  CHECK(must(other->sandbox("s")).uid() != box.uid());
}

TEST_CASE_METHOD(Joinable, "a sandbox whose session callback fails is not taken for destroyed") {
  std::atomic<bool> failing = false;
  auto options = serving("a");
  options.sandbox = [&, usual = options.sandbox](const SessionContext& session) {
    return failing ? Failure{Error{Errc::not_found, "No such template"}} : usual(session);
  };
  auto address = joining();
  address.listen = "127.0.0.1:" + std::to_string(free_port());
  Member owner{options, address};
  const auto outsider = client();
  const auto box = must(outsider->sandbox("s"));
  must(box.files().write("note", "kept"));
  owner.stop();
  failing = true;
  CHECK(error_of(box.status()).code == Errc::node_unavailable);
  owner.start();

  CHECK(eventually([&] { return error_of(box.status()).code == Errc::not_found; }));
  CHECK(must(must(outsider->find("s")).info()).status == Status::stopped);
  failing = false;
  CHECK(must(box.files().read("note")) == "kept");
  CHECK_FALSE(must(outsider->find("s")).capabilities().computer);

  owner.stop();
  failing = true;
  owner.start();
  CHECK(eventually([&] { return error_of(box.destroy()).code == Errc::destroy_failed; }));
  must(box.destroy({.force = true}));
  CHECK(must(outsider->list()).empty());
  failing = false;
  CHECK(must(outsider->sandbox("s")).uid() != box.uid());
}
