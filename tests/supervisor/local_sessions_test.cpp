#include <hutch/actors/cluster_requests.hpp>
#include <hutch/actors/context.hpp>
#include <hutch/providers/files/files.hpp>
#include <hutch/storage/checkpoint_store.hpp>
#include <hutch/supervisor/local_sessions.hpp>
#include <support/temporary_directory.hpp>

#include "supervised.hpp"

namespace hutch::test {
namespace {

using namespace std::chrono_literals;

class FakeRegistrar final : public Registrar {
 public:
  void claim(const SessionRecord& /*record*/, Done<void> done) override { answer(claims, done); }
  void note_files(const SessionRecord& /*record*/, Done<void> done) override {
    answer(notes, done);
  }
  void erase(const SessionRecord& /*record*/, Done<void> done) override { answer(erasures, done); }
  void on_recorded(const SessionRecord& record) override {
    expires = record.expires_at.has_value();
  }

  std::atomic<bool> reachable = true;
  std::atomic<int> claims = 0;
  std::atomic<int> notes = 0;
  std::atomic<int> erasures = 0;
  std::atomic<bool> expires = false;

 private:
  void answer(std::atomic<int>& count, const Done<void>& done) const {
    const bool answers = reachable;
    ++count;
    done(answers ? Result<void>{} : fail(Errc::node_unavailable, "etcd is unreachable"));
  }
};

template <class T, class Call>
std::future<Result<T>> begin_call(const Call& call) {
  const auto answer = std::make_shared<std::promise<Result<T>>>();
  call([answer](Result<T> result) { answer->set_value(std::move(result)); });
  return answer->get_future();
}

/// One node's supervisor. The session "scripted" is just that, and every other has real files.
class Keeper {
 public:
  explicit Keeper(Supervised& test) : test_(test) { start(); }
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() { test_.ask(local_.supervisor, request::Shutdown{}).wait(); }

  void restart() {
    must(test_.ask(local_.supervisor, request::Shutdown{}).get());
    const std::weak_ptr services = local_.context->services;
    local_ = {};
    REQUIRE(eventually([&] { return services.expired(); }));
    start();
  }

  Result<SandboxRef> install(const IncomingSession& incoming) const {
    return begin_call<SandboxRef>([&](auto done) { local_sessions().install(incoming, done); })
        .get();
  }
  Result<std::vector<SessionRecord>> list() const {
    return begin_call<std::vector<SessionRecord>>([&](auto done) { local_sessions().list(done); })
        .get();
  }
  auto hold(Duration grace = {}) const {
    return begin_call<SessionTransfer>(
        [&](auto done) { local_sessions().hold("uid", grace, done); });
  }
  Result<void> call(void (LocalSessions::*member)(std::string, Done<void>) const) const {
    return begin_call<void>([&](auto done) { (local_sessions().*member)("uid", done); }).get();
  }
  Result<SandboxRef> ask(auto request) const {
    return test_.ask(local_.supervisor, std::move(request)).get();
  }
  std::vector<CheckpointInfo> checkpoints() const {
    return must(local_.context->services->checkpoints().list());
  }

  std::shared_ptr<FakeRegistrar> registrar = std::make_shared<FakeRegistrar>();

 private:
  LocalSessions local_sessions() const { return LocalSessions{local_.supervisor}; }

  void start() {
    const auto factory = [world = test_.world](const SessionContext& session) {
      const ActorHook on_stop = [world](const auto& /*box*/, const auto& /*call*/) {
        world->record("on_stop");
        return Result<void>{};
      };
      return SandboxDefinition{
          .provider = session.id == "scripted" ? world->provider() : files_sandbox(),
          .on_stop = on_stop};
    };
    // The last run may still be letting go of the directory's lock.
    REQUIRE(eventually([&] {
      local_ = spawn_supervisor(
                   test_.system,
                   {.factory = factory, .state_directory = state_.path(), .registrar = registrar})
                   .value_or(Supervision{});
      return local_.context != nullptr;
    }));
  }

  Supervised& test_;
  TemporaryDirectory state_;
  Supervision local_;
};

struct Kept : Supervised {
  Keeper node{*this};

  SandboxActor open(std::string session = "s", SessionOptions options = {}) const {
    const SessionRecord record{
        .id = std::move(session), .uid = "uid", .options = std::move(options), .epoch = 1};
    return must(node.install({.transfer = {record}})).actor;
  }

  void write(const SandboxActor& box, const std::string& text) {
    must(ask(box, request::WriteFiles{{{.path = "file", .content = text}}}).get());
  }
  Result<std::string> read(const SandboxActor& box) {
    return ask(box, request::ReadFile{"file"}).get();
  }
  bool says_replaced(const SandboxActor& box) {
    const bool replaced = must(ask(box, request::Start{}).get()).replaced;
    tell(box, sandbox_control::LossReported{});
    must(ask(box, request::GetStatus{}).get());
    return replaced;
  }
};

TEST_CASE_METHOD(Kept, "an admitted session keeps its uid, epoch and files across a restart") {
  const auto box = open();
  write(box, "kept");
  CHECK_FALSE(says_replaced(box));
  CHECK(must(ask(box, request::Snapshot{}).get()).checkpoint.value().epoch == 1);
  node.restart();
  CHECK(must(node.list()).at(0).epoch == 1);
  const auto again = open();
  const auto info = must(ask(again, request::GetInfo{}).get());
  CHECK(info.uid == "uid");
  CHECK(info.epoch == 1);
  CHECK(must(read(again)) == "kept");
  CHECK(error_of(node.install({.transfer = {{.id = "t"}}})).code == Errc::invalid_argument);
}

TEST_CASE_METHOD(Kept, "a session from before the cluster takes an epoch and keeps its files") {
  const auto box = must(node.ask(request::Open{"s"}));
  write(box.actor, "kept");
  auto record = must(node.list()).at(0);
  record.epoch = 1;
  CHECK(must(node.install({.transfer = {record}})).actor == box.actor);
  CHECK(must(node.list()).at(0).epoch == 1);
  CHECK(must(read(box.actor)) == "kept");
}

TEST_CASE_METHOD(Kept, "a copy from before the cluster does not pass for a later epoch") {
  write(must(node.ask(request::Open{"s"})).actor, "stale");
  auto record = must(node.list()).at(0);
  record.epoch = 2;
  const auto box = must(node.install({.transfer = {record}})).actor;
  CHECK(says_replaced(box));
  CHECK(error_of(read(box)).code == Errc::not_found);
  CHECK(node.checkpoints().at(0).superseded);
}

TEST_CASE_METHOD(Kept, "a clone that is made outside the cluster has no epoch") {
  open();
  node.registrar = nullptr;
  node.restart();
  const auto parent = must(node.ask(request::Find{"uid"})).actor;
  const auto clone = must(ask(parent, request::Clone{"copy"}).get());
  CHECK(must(ask(clone.actor, request::GetInfo{}).get()).epoch == 0);
}

TEST_CASE_METHOD(Kept, "a destroyed uid is not admitted again") {
  const auto box = open();
  const auto record = must(node.list()).at(0);
  must(ask(box, request::Destroy{}).get());
  CHECK(error_of(node.install({.transfer = {record}})) == moved_away());
  CHECK(must(node.list()).empty());
}

TEST_CASE_METHOD(Kept, "a session that has outlived its lifetime is destroyed, not taken over") {
  open("s", {.expiry = {.lifetime = 1h, .on_lifetime = ExpiryAction::destroy}});
  auto record = must(node.list()).at(0);
  record.expires_at = record.created_at;
  record.epoch = 2;
  const Keeper successor{*this};
  CHECK(error_of(successor.install({Arrival::taken_over, {record}})) == moved_away());
  CHECK(successor.registrar->erasures == 1);
  CHECK(must(successor.list()).empty());
}

TEST_CASE_METHOD(Kept,
                 "a takeover reports its loss until the caller's node has heard, however late") {
  const auto box = open();
  write(box, "saved");
  must(ask(box, request::Snapshot{"saved"}).get());
  write(box, "lost");
  auto record = must(node.list()).at(0);
  record.epoch = 3;
  const std::string checkpoint = GENERATE("", "saved");
  const auto taken = must(node.install({Arrival::taken_over, {record}, checkpoint}));
  const auto error = error_of(read(taken.actor));
  CHECK(error.code == Errc::files_lost);
  CHECK_THAT(error.message,
             Catch::Contains(checkpoint.empty() ? "none of its" : "the checkpoint 'saved'"));
  CHECK(error_of(ask(taken.actor, request::Snapshot{}).get()) == error);
  CHECK(error_of(read(box)) == moved_away());
  CHECK(node.checkpoints().back().superseded);

  node.restart();
  CHECK(error_of(read(must(node.ask(request::Find{"uid"})).actor)) == error);
  CHECK(says_replaced(must(node.ask(request::Find{"uid"})).actor));
  node.restart();
  CHECK(read(must(node.ask(request::Find{"uid"})).actor).value_or("") == checkpoint);
  CHECK_FALSE(says_replaced(must(node.ask(request::Find{"uid"})).actor));
  record.epoch = 2;
  CHECK(error_of(node.install({.transfer = {record}})).code == Errc::already_exists);
}

TEST_CASE_METHOD(Kept, "a restore makes a loss that nobody has heard of irrelevant") {
  const auto box = open();
  write(box, "saved");
  must(ask(box, request::Snapshot{"saved"}).get());
  auto record = must(node.list()).at(0);
  ++record.epoch;
  const auto taken = must(node.install({Arrival::taken_over, {record}})).actor;
  must(ask(taken, request::Restore{"saved"}).get());
  CHECK(must(read(taken)) == "saved");
}

TEST_CASE_METHOD(Kept, "a sandbox gets no files until etcd knows, and asks only once") {
  const auto box = open();
  node.registrar->reachable = false;
  CHECK(error_of(ask(box, request::Start{}).get()).code == Errc::node_unavailable);
  CHECK(must(ask(box, request::GetStatus{}).get()) == Status::pending);
  node.registrar->reachable = true;
  write(box, "kept");
  must(ask(box, request::Stop{}).get());
  node.registrar->reachable = false;
  CHECK(must(read(box)) == "kept");
  CHECK(node.registrar->notes == 2);
}

TEST_CASE_METHOD(Kept, "two takeovers from one record never give out the same stream") {
  open();
  auto record = must(node.list()).at(0);
  const auto take_over = [&] {
    ++record.epoch;
    const auto box = must(node.install({Arrival::taken_over, {record}})).actor;
    return std::pair{box, must(ask(box, request::OpenWrite{"file"}).get()).stream};
  };
  const auto earlier_stream = take_over().second;
  const auto later = take_over().first;
  CHECK(error_of(ask(later, request::WriteStream{earlier_stream, Bytes{"astray"}}).get()).code ==
        Errc::sandbox_lost);
}

TEST_CASE_METHOD(Kept, "a session that cannot be installed leaves no trace, here or in etcd") {
  const SessionTransfer transfer{{.id = "s", .uid = "uid", .created = true, .epoch = 2}};
  CHECK(error_of(node.install({Arrival::taken_over, transfer, "none"})).code == Errc::not_found);
  CHECK(error_of(node.ask(request::Find{"uid"})).code == Errc::not_found);
  CHECK(says_replaced(must(node.install({Arrival::taken_over, transfer})).actor));
  CHECK(node.registrar->erasures == 0);
}

TEST_CASE_METHOD(Kept, "what is given up is kept as a superseded checkpoint") {
  write(open(), "old");
  if (GENERATE(false, true)) {
    node.restart();
  }
  must(node.call(&LocalSessions::give_up));
  CHECK(error_of(node.call(&LocalSessions::give_up)).code == Errc::not_found);
  node.restart();
  CHECK(must(node.list()).empty());
  CHECK(node.registrar->erasures == 0);
  const auto kept = node.checkpoints().at(0);
  CHECK((kept.superseded && kept.uid == "uid" && kept.epoch == 1));
  CHECK(must(read(open("s", {.checkpoint = kept.name}))) == "old");
}

TEST_CASE_METHOD(Kept, "giving up cuts a step short, runs no hook and deletes nothing unsaved") {
  const auto box = open("scripted");
  must(ask(box, request::Start{}).get());
  world->take_calls();
  const auto gate = world->hold_once("pause");
  auto pausing = ask(box, request::Pause{});
  auto queued = ask(box, request::Exec{{.shell = "x"}});
  REQUIRE(gate->reached());
  must(node.call(&LocalSessions::give_up));
  CHECK(error_of(queued.get()) == moved_away());
  CHECK_FALSE(error_of(pausing.get()) == moved_away());
  CHECK_THAT(world->take_calls(), Catch::VectorContains<std::string>("stop") &&
                                      !Catch::VectorContains<std::string>("on_stop"));
  CHECK(world->exists("scripted"));
}

TEST_CASE_METHOD(Kept, "a move brings files and variables, and turns queued requests away") {
  const auto box = open();
  write(box, "moved");
  must(ask(box, request::SetEnv{{.env = {{"A", "b"}}}}).get());
  const auto stream = must(ask(box, request::OpenRead{"file"}).get()).stream;
  auto transfer = must(node.hold().get());
  auto reading = ask(box, request::ReadFile{"file"});
  auto changing = ask(box, request::SetLifetime{1h});
  CHECK(error_of(node.hold().get()).code == Errc::already_exists);

  const Keeper target{*this};
  ++transfer.record.epoch;
  const auto moved = must(target.install({Arrival::moved, std::move(transfer)})).actor;
  must(node.call(&LocalSessions::release));
  CHECK(error_of(reading.get()) == moved_away());
  CHECK(error_of(changing.get()) == moved_away());
  CHECK(must(node.list()).empty());
  CHECK(node.checkpoints().empty());
  CHECK(error_of(read(open())).code == Errc::not_found);

  CHECK(must(read(moved)) == "moved");
  CHECK_FALSE(says_replaced(moved));
  CHECK(must(ask(moved, request::OpenRead{"file"}).get()).stream != stream);
  CHECK(must(ask(moved, request::GetEnv{}).get()).env.at("A") == "b");
}

TEST_CASE_METHOD(Kept,
                 "a move that is called off serves its queue, and the next brings new files") {
  const auto box = open();
  const Keeper target{*this};
  SandboxActor moved;
  for (const std::string text : {"first", "second"}) {
    write(box, text);
    auto transfer = must(node.hold().get());
    ++transfer.record.epoch;
    moved = must(target.install({Arrival::moved, std::move(transfer)})).actor;
    auto reading = ask(box, request::ReadFile{"file"});
    must(node.call(&LocalSessions::resume));
    CHECK(must(reading.get()) == text);
  }
  CHECK(must(read(moved)) == "second");
}

TEST_CASE_METHOD(Kept, "a hold waits for commands, and one that fails resumes") {
  world->capabilities.checkpoints = true;
  const auto box = open("scripted");
  const auto pid = must(ask(box, request::Spawn{{.shell = "hang"}}).get()).pid;
  world->fail_once("save");
  auto holding = node.hold(5min);
  CHECK(holding.wait_for(100ms) == std::future_status::timeout);
  CHECK(must(ask(box, request::Kill{pid}).get()));
  CHECK_THAT(error_of(holding.get()).message, Catch::Contains("save went wrong"));
  must(ask(box, request::Spawn{{.shell = "hang"}}).get());
  CHECK(must(node.hold(10ms).get()).tree != nullptr);
}

TEST_CASE_METHOD(Kept, "a sandbox whose files cannot be saved is not stopped for a move") {
  const auto box = open("scripted");
  must(ask(box, request::Start{}).get());
  CHECK(error_of(node.hold().get()).feature == "checkpoints");
  CHECK(must(ask(box, request::GetStatus{}).get()) == Status::running);
}

TEST_CASE_METHOD(Kept, "nothing is destroyed until etcd has erased it") {
  const auto box = open();
  write(box, "kept");
  node.registrar->reachable = false;
  for (const bool force : {false, true}) {
    CHECK(error_of(ask(box, request::Destroy{force}).get()).code == Errc::node_unavailable);
  }
  must(ask(box, request::SetLifetime{1ms}).get());
  CHECK(node.registrar->expires);
  REQUIRE(eventually([&] { return node.registrar->erasures > 3; }));
  CHECK(must(read(box)) == "kept");
  node.registrar->reachable = true;
  CHECK(eventually([&] { return must(node.list()).empty(); }));
}

TEST_CASE_METHOD(Kept, "a clone is claimed before it is built") {
  const auto box = open();
  node.registrar->reachable = false;
  CHECK(error_of(ask(box, request::Clone{"copy"}).get()).code == Errc::node_unavailable);
  CHECK(must(node.list()).size() == 1);
  node.registrar->reachable = true;
  const auto clone = must(ask(box, request::Clone{"copy"}).get());
  CHECK(must(ask(clone.actor, request::GetInfo{}).get()).epoch == 1);
  CHECK(node.registrar->claims == 2);
}

}  // namespace
}  // namespace hutch::test
