#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <thread>

#include <hutch/embed/templates/templates.hpp>
#include <support/host_setup.hpp>
#include <support/images.hpp>
#include <support/owners.hpp>

#include "joined.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;
using Names = std::vector<std::string>;

/// Holds up a node's session callback, which a target calls once it has a session's files.
class Checkpost {
 public:
  void pass() {
    reached_ = true;
    eventually([this] { return open_.load(); });
  }

  void await_arrival() const {
    REQUIRE(eventually([this] { return reached_.load(); }));
  }

  void open() { open_ = true; }

 private:
  std::atomic<bool> reached_ = false;
  std::atomic<bool> open_ = false;
};

/// Nodes that share no checkpoint directory.
struct Apart : Joinable {
  using Vet = std::function<Result<void>(const SessionContext&)>;

  Member node(const std::string& name, const Vet& vet = {}, std::size_t capacity = 0) {
    auto options = joining();
    options.listen = "127.0.0.1:" + std::to_string(free_port());
    options.capacity = capacity;
    const auto build = [vet, templates = directory / "templates"](const SessionContext& session) {
      return (vet ? vet(session) : Result<void>{}).map([&] {
        return session.id == "unsavable" ? host_sandbox()
                                         : local_sandbox({.template_name = session.template_name,
                                                          .template_directory = templates});
      });
    };
    return {{.sandbox = build, .state_directory = directory / name}, options};
  }

  Vet at_checkpost() {
    return [this](const SessionContext& /*session*/) {
      checkpost.pass();
      return Result<void>{};
    };
  }

  /// How many trees with files a node has, as sandboxes, checkpoints or work in progress.
  int stored_on(const std::string& name) const {
    return std::stoi(host_shell(
        directory / name, "find . -name home ! -empty ! -path '*/root/*' 2> /dev/null | wc -l"));
  }

  Checkpost checkpost;
};

Sandbox with_file(const Member& member, const std::string& session) {
  Sandbox box = must(member->sandbox(session));
  must(box.files().write("file", session));
  return box;
}

std::string node_of(const Sandbox& box) {
  return must(box.info()).node;
}

Names checkpoints_of(const Member& member) {
  Names names;
  for (const CheckpointInfo& info : must(member->checkpoints().list())) {
    names.push_back(info.name);
  }
  return names;
}

TEST_CASE_METHOD(Apart, "a drain spreads a node's sessions, whole, and old handles follow them") {
  const auto source = node("a");
  const Sandbox rich =
      must(source->sandbox("rich", {.metadata = {{"team", "red"}}, .env = {{"KEPT", "kept"}}}));
  must(rich.set_env([](Env& env) { env["SET"] = "set"; }));
  REQUIRE(
      must(rich.exec({.shell = std::string{varied_tree} + "head -c 3M /dev/urandom > /tmp/noise"}))
          .ok());
  const Command describe{
      .shell = R"(echo $KEPT $SET; find . -mindepth 1 -printf '%p %y %m %n %T@ %l\n' | sort
                                     find . /tmp -type f -exec md5sum {} + | sort)"};
  const std::string before = must(rich.exec(describe)).out;
  const Sandbox unstarted = must(source->sandbox("unstarted"));
  const std::vector<Sandbox> plain{with_file(source, "one"), with_file(source, "two")};
  const auto second = node("b");
  const auto third = node("c");

  CHECK(must(second.cluster.drain(source.id())).moved == 4);

  CHECK(eventually([&] { return stored_on("a") == 0; }));
  CHECK(checkpoints_of(source).empty());
  const StartResult started = must(rich.start());
  CHECK(started.outcome == StartOutcome::connected);
  CHECK_FALSE(started.replaced);
  CHECK(must(rich.exec(describe)).out == before);
  CHECK(must(rich.info()).metadata.at("team") == "red");
  CHECK(must(unstarted.start()).outcome == StartOutcome::created);
  for (const Sandbox& box : plain) {
    CHECK(must(box.files().read("file")) == box.session());
  }
  std::map<std::string, int> owned;
  for (const SandboxInfo& info : must(source->list())) {
    ++owned[info.node];
    CHECK(info.epoch == 2);
  }
  CHECK(owned == decltype(owned){{second.id(), 2}, {third.id(), 2}});
  CHECK(node_of(must(source->sandbox("new"))) != source.id());
  CHECK(must(source.cluster.drain()).moved == 0);
}

TEST_CASE_METHOD(Apart, "owners and setuid bits go along in a drain and in a fetched checkpoint",
                 "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  host_shell(directory.path(), image_tools + "busybox_root root");
  must(Templates{directory / "templates"}.import_from(directory / "root", "box"));
  const auto source = node("a");
  const Sandbox box = must(source->sandbox("s", {.template_name = "box"}));
  REQUIRE(must(box.exec({.shell = give_files_away})).ok());
  must(box.snapshot("saved"));
  const auto target = node("b");

  CHECK(must(source.cluster.drain()).moved == 1);

  const Sandbox seeded =
      must(target->sandbox("seeded", {.template_name = "box", .checkpoint = "saved"}));
  for (const Sandbox& copy : {box, seeded}) {
    CHECK(must(copy.exec({.shell = show_given_files})).out == given_files);
    CHECK(node_of(copy) == target.id());
    must(copy.destroy());
  }
  must(source->checkpoints().remove("saved"));
  CHECK(eventually([&] { return !has_entry_named(directory.path(), "given"); }));
}

TEST_CASE_METHOD(Apart, "commands that go on through a drain each run once, and none fails") {
  const auto source = node("a");
  const Sandbox box = with_file(source, "s");
  const auto target = node("b");
  std::atomic<int> acknowledged = 0;
  std::array<std::string, 2> errors;
  const auto append = [&](const std::stop_token& stop, const Sandbox& handle, std::string* error) {
    while (!stop.stop_requested() && error->empty()) {
      const auto run = handle.exec({.shell = "echo >> lines"});
      *error = !run ? run.error().message : run->ok() ? "" : "It was killed";
      acknowledged += error->empty() ? 1 : 0;
    }
  };
  {
    const std::jthread near{append, box, &errors.front()};
    const std::jthread far{append, must(target->find("s")), &errors.back()};
    REQUIRE(eventually([&] { return acknowledged > 4; }));
    CHECK(must(source.cluster.drain()).moved == 1);
    const int by_then = acknowledged;
    CHECK(eventually([&] { return acknowledged > by_then + 4; }));
  }
  CHECK(errors[0] + errors[1] == "");
  CHECK(node_of(box) == target.id());
  CHECK(must(box.files().read("lines")) == std::string(acknowledged, '\n'));
}

TEST_CASE_METHOD(Apart,
                 "sessions that cannot move stay, with their files, and the drain says why") {
  const auto source = node("a");
  const Sandbox unsavable = with_file(source, "unsavable");
  const Process running = must(unsavable.spawn({.argv = {"sleep", "300"}}));
  const Sandbox unwanted = with_file(source, "unwanted");
  const Sandbox movable = with_file(source, "movable");
  const auto target = node("b", [](const SessionContext& session) -> Result<void> {
    if (session.id == "unwanted") {
      return Failure{Error{Errc::permission_denied, "No such profile here"}};
    }
    return {};
  });

  CHECK_THAT(error_of(source.cluster.drain()).message,
             Contains("2 of 3 sessions") && Contains("'unsavable': ") && Contains("checkpoints") &&
                 Contains("'unwanted': ") && Contains("No such profile here"));

  CHECK(node_of(movable) == target.id());
  for (const Sandbox& box : {unsavable, unwanted}) {
    CHECK(node_of(box) == source.id());
    CHECK(must(box.files().read("file")) == box.session());
  }
  CHECK(must(running.kill()));
  CHECK(eventually([&] { return stored_on("b") == 1; }));
}

TEST_CASE_METHOD(Apart, "a drain needs a node to drain and another with room") {
  const auto source = node("a");
  const std::vector<Sandbox> boxes{with_file(source, "one"), with_file(source, "two")};
  CHECK(error_of(source.cluster.drain("nobody")).code == Errc::not_found);
  CHECK_THAT(error_of(source.cluster.drain()).message, Contains("No other node"));
  CHECK_FALSE(must(source.cluster.nodes()).at(0).draining);

  const auto small = node("b", {}, 1);
  CHECK_THAT(error_of(source.cluster.drain()).message, Contains("1 of 2") && Contains("is full"));
  CHECK(node_of(boxes[0]) != node_of(boxes[1]));
}

TEST_CASE_METHOD(Apart, "a session whose target ends midway goes to another") {
  const auto source = node("a");
  const Sandbox box = with_file(source, "s");
  std::atomic<int> chosen = -1;
  const auto hold_up_first = [&](int index) {
    return [&, index](const SessionContext& /*session*/) {
      if (int none = -1; chosen.compare_exchange_strong(none, index)) {
        checkpost.pass();
      }
      return Result<void>{};
    };
  };
  std::array targets{node("0", hold_up_first(0)), node("1", hold_up_first(1))};
  auto draining = source.cluster.drain_async();
  checkpost.await_arrival();
  Member& failing = targets.at(chosen);
  auto waiting = box.exec_async({.shell = "cat file"});
  {
    const std::jthread ending{[&] { failing.stop(); }};
    CHECK(must(draining.get()).moved == 1);
    checkpost.open();
  }
  CHECK(must(waiting.get()).out == "s");
  CHECK(node_of(box) == targets.at(1 - chosen).id());
  CHECK(eventually([&] { return stored_on("a") == 0; }));
  failing.start();
  CHECK(must(must(failing->find("s")).files().read("file")) == "s");
  CHECK(node_of(must(failing->find("s"))) == node_of(box));
}

TEST_CASE_METHOD(Apart, "a slow target cannot take a session whose source has restarted") {
  auto source = node("a");
  with_file(source, "s");
  const auto target = node("b", at_checkpost());
  auto draining = source.cluster.drain_async();
  checkpost.await_arrival();
  source.stop();
  CHECK_FALSE(draining.get());
  source.start();
  const Sandbox box = must(source->find("s"));
  must(box.files().write("file", "newer"));

  REQUIRE(stored_on("b") > 0);
  checkpost.open();
  REQUIRE(eventually([&] { return stored_on("b") == 0; }));
  CHECK(must(must(target->find("s")).files().read("file")) == "newer");
  CHECK(node_of(box) == source.id());
}

TEST_CASE_METHOD(Apart, "a move that etcd fails in the middle of ends once it is back") {
  const auto source = node("a");
  const Sandbox box = with_file(source, "s");
  const auto target = node("b", at_checkpost());
  auto draining = source.cluster.drain_async();
  checkpost.await_arrival();
  etcd.stop();
  checkpost.open();
  // A call that begins after the target's gives up after it too.
  REQUIRE(eventually(
      [&] { return host_shell(directory / "b", "ls local 2> /dev/null | wc -l") == "1\n"; }));
  CHECK(error_of(target.cluster.nodes()).code == Errc::node_unavailable);
  etcd.start();

  std::ignore = draining.get();
  CHECK(must(box.files().read("file")) == "s");
  CHECK_FALSE(must(box.start()).replaced);
  must(source.cluster.drain());
  CHECK(node_of(box) == target.id());
  CHECK(must(box.files().read("file")) == "s");
  // If the target's late try won, the source never had its word, and has kept a copy.
  const auto kept = must(source->checkpoints().list());
  const auto superseded = std::ranges::count_if(kept, &CheckpointInfo::superseded);
  CHECK(eventually([&] { return stored_on("a") == superseded; }));
}

TEST_CASE_METHOD(Apart, "checkpoints work through any node though they share no directory") {
  auto keeper = node("a");
  const Sandbox original = with_file(keeper, "original");
  const CheckpointInfo saved = must(original.snapshot("saved")).checkpoint.value();
  must(original.snapshot("spare"));
  const auto other = node("b");
  const auto asker = client();

  CHECK(checkpoints_of(other) == Names{"saved", "spare"});
  CHECK(must(asker->checkpoints().info("saved")).created_at == saved.created_at);
  const Sandbox seeded = must(other->sandbox("seeded", {.checkpoint = "saved"}));
  CHECK(node_of(seeded) == other.id());
  CHECK(must(seeded.files().read("file")) == "original");
  CHECK(error_of(seeded.snapshot("saved")).code == Errc::already_exists);

  must(asker->checkpoints().export_to("saved", directory / "exported"));
  must(other->checkpoints().import_from(directory / "exported", "imported"));
  REQUIRE(eventually([&] { return keeper->checkpoints().info("imported").has_value(); }));
  must(original.files().write("file", "changed"));
  must(original.restore("imported"));
  CHECK(must(original.files().read("file")) == "original");

  must(other->checkpoints().remove("spare"));
  CHECK(error_of(keeper->checkpoints().info("spare")).code == Errc::not_found);
  CHECK(eventually([&] { return stored_on("a") == 2 && stored_on("b") == 2; }));

  keeper.stop();
  CHECK(checkpoints_of(other) == Names{"imported"});
  CHECK(error_of(seeded.restore("saved")).code == Errc::node_unavailable);
  must(seeded.snapshot("later"));
}

}  // namespace
}  // namespace hutch::test
