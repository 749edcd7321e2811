#include <scripted/scripted_provider.hpp>

#include <support/temporary_directory.hpp>

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;

TEST_CASE_METHOD(Scripted, "concurrent first requests call the session callback once") {
  Gate gate;
  std::vector<SessionContext> calls;
  const Runtime own{{.sandbox = [&](const SessionContext& session) {
    calls.push_back(session);
    gate.pass();
    return world->provider();
  }}};
  CHECK(must(own.list()).empty());
  std::vector<Pending<Sandbox>> opens;
  opens.reserve(50);
  for (int caller = 0; caller < 50; ++caller) {
    opens.push_back(own.sandbox_async("s", {.metadata = {{"user", "ada"}}, .profile = "p"}));
  }
  REQUIRE(gate.reached());
  gate.open();
  const auto uid = must(own.sandbox("s")).uid();
  for (auto& open : opens) {
    CHECK(must(open.get()).uid() == uid);
  }
  REQUIRE(calls.size() == 1);
  CHECK(calls[0].metadata.at("user") == "ada");
  CHECK(calls[0].profile == "p");
  CHECK(world->take_calls().empty());
}

TEST_CASE_METHOD(Scripted, "a callback that throws or returns nothing fails that request alone") {
  const Runtime own{{.sandbox = [&](const SessionContext& session) {
    if (session.id == "throws") {
      throw std::runtime_error{"not today"};
    }
    return session.id == "nothing" ? nullptr : world->provider();
  }}};
  CHECK_THAT(error_of(own.sandbox("throws")).message, Catch::Contains("not today"));
  CHECK(error_of(own.sandbox("nothing")).code == Errc::no_sandbox);
  must(must(own.sandbox("fine")).start());
  CHECK(must(own.list()).size() == 1);
}

TEST_CASE("leaving the callback out disables sandboxes") {
  const Runtime runtime;
  CHECK(error_of(runtime.sandbox("s")).code == Errc::no_sandbox);
}

TEST_CASE_METHOD(Scripted, "a session's id is any text up to 256 bytes") {
  for (const auto& id : Calls{"../x", "a/b", "名前", std::string(256, 'x')}) {
    CHECK(must(open(id).info()).session == id);
  }
  for (const auto& id : Calls{"", std::string(257, 'x'), std::string{"a\0b", 3}}) {
    CHECK(error_of(runtime->sandbox(id)).code == Errc::invalid_argument);
  }
  CHECK(error_of(runtime->sandbox("s", {.env = {{"A=B", "c"}}})).code == Errc::invalid_argument);
}

TEST_CASE_METHOD(Scripted, "two live sandboxes cannot share a provider's id") {
  const Runtime own{{.sandbox = [&](const SessionContext&) { return world->provider("same"); }}};
  const auto first = must(own.sandbox("first"));
  CHECK(error_of(own.sandbox("second")).code == Errc::already_exists);
  must(first.destroy());
  must(own.sandbox("second"));
}

TEST_CASE_METHOD(Scripted,
                 "a destroyed sandbox stays so under its uid, and its session starts anew") {
  std::string uid;
  {
    const auto box = open();
    uid = box.uid();
    CHECK(must(runtime->find(uid)).session() == "s");
    must(box.destroy());
  }
  CHECK(error_of(runtime->find("s")).code == Errc::not_found);
  CHECK(open().uid() != uid);
  CHECK(error_of(must(runtime->find(uid)).start()).code == Errc::destroyed);
  CHECK(must(runtime->list()).size() == 1);
}

TEST_CASE_METHOD(Scripted, "info, instructions and raw_config describe the sandbox") {
  spec.name = "Ada's";
  spec.instructions = [](const std::string& text) { return text + " Be brief."; };
  const auto box = open("s", {.metadata = {{"k", "v"}}});
  const auto before = must(box.info());
  must(box.exec({.shell = "x"}));
  const auto info = must(box.info());
  CHECK(info.id == "s");
  CHECK(info.uid == box.uid());
  CHECK(info.name == "Ada's");
  CHECK(info.provider == "scripted");
  CHECK(info.working_directory == "/work");
  CHECK(info.metadata == Metadata{{"k", "v"}});
  CHECK(info.last_used_at > before.last_used_at);
  CHECK(must(box.instructions()) == "A scripted sandbox. Be brief.");
  CHECK_FALSE(must(box.raw_config()));
}

TEST_CASE_METHOD(Scripted, "a clone has the same configuration, a new id and no environment") {
  spec.on_start = [this](const HookContext& hook) { world->record(hook.sandbox.session()); };
  const auto box = open("s", {.metadata = {{"k", "v"}}});
  const auto clone = must(box.clone("copy"));
  const auto info = must(clone.info());
  CHECK(info.id == "copy");
  CHECK(info.status == Status::pending);
  CHECK(info.metadata == Metadata{{"k", "v"}});
  must(clone.start());
  CHECK(world->take_calls() == Calls{"find", "create", "copy"});
  CHECK(error_of(box.clone("copy")).code == Errc::already_exists);
  CHECK(must(box.clone()).session() != "s");
}

TEST_CASE_METHOD(Scripted, "a runtime destroys its sandboxes, or stops them if it keeps state") {
  const TemporaryDirectory directory;
  const bool durable = GENERATE(false, true);
  start_runtime(5min, durable ? directory / "state" : std::filesystem::path{});
  must(open("used").start());
  open("unused");
  world->take_calls();
  runtime.reset();
  CHECK(world->take_calls() == Calls{durable ? "stop" : "destroy"});
}

TEST_CASE_METHOD(Scripted, "a stored session keeps its uid, and says when its files are gone") {
  const TemporaryDirectory directory;
  start_runtime(5min, directory / "state");
  const auto box = open();
  must(box.start());
  start_runtime(5min, directory / "state");
  world->set_exists("s", false);
  CHECK(must(runtime->list()).at(0).status == Status::stopped);
  const auto again = must(runtime->find(box.uid()));
  CHECK(must(again.start()).replaced);
}

TEST_CASE_METHOD(Scripted, "a stored session that its callback refuses is not stuck") {
  const TemporaryDirectory directory;
  start_runtime(5min, directory / "state");
  must(open().start());
  runtime.reset();
  std::atomic<Errc> refusal{Errc::permission_denied};
  std::atomic<bool> refusing{true};
  const auto callback = [&](const SessionContext& /*session*/) -> Result<SandboxSpec> {
    if (refusing) {
      return Failure{Error{refusal, "Not now"}};
    }
    return SandboxSpec{.provider = world->provider()};
  };
  const Runtime next{{.sandbox = callback, .state_directory = directory / "state"}};
  CHECK(error_of(next.sandbox("s")).code == Errc::permission_denied);
  const auto box = must(next.find("s"));
  CHECK(must(box.info()).status == Status::stopped);
  CHECK(error_of(box.exec({.shell = "hi"})).code == Errc::permission_denied);
  CHECK(error_of(box.destroy()).code == Errc::destroy_failed);
  refusal = Errc::timeout;
  CHECK(error_of(box.destroy({.force = true})).code == Errc::timeout);

  const bool relents = GENERATE(false, true);
  refusal = Errc::permission_denied;
  refusing = !relents;
  must(box.destroy({.force = true}));
  CHECK(world->exists("s") == !relents);
  CHECK(must(box.status()) == Status::destroyed);
  CHECK(must(next.list()).empty());
}

TEST_CASE_METHOD(Scripted, "the next runtime finishes a destroy that failed") {
  const TemporaryDirectory directory;
  start_runtime(5min, directory / "state");
  const auto box = open();
  must(box.start());
  world->fail_once("destroy");
  CHECK(error_of(box.destroy()).code == Errc::destroy_failed);
  start_runtime(5min, directory / "state");
  CHECK(must(runtime->list()).empty());
  CHECK(open().uid() != box.uid());
  CHECK_FALSE(world->exists("s"));
}

TEST_CASE_METHOD(Scripted, "destroying a runtime waits for a session callback that is under way") {
  const auto gate = std::make_shared<Gate>();
  const auto returned = std::make_shared<std::atomic<bool>>(false);
  runtime.emplace(RuntimeOptions{.sandbox = [gate, returned, world = world](const SessionContext&) {
    gate->pass();
    std::this_thread::sleep_for(100ms);  // Its own work.
    *returned = true;
    return world->provider();
  }});
  runtime->sandbox_async("s").then([gate](const auto& /*cancelled*/) { gate->open(); });
  REQUIRE(gate->reached());
  runtime.reset();
  CHECK(*returned);
}

TEST_CASE_METHOD(Scripted, "an executor that throws does not take the sandbox with it") {
  const auto box = open();
  const auto gate = world->hold_once("create");
  box.start_async().then([](const auto&) { throw std::runtime_error{"the loop has ended"}; },
                         [](const auto&) {});
  gate->open();
  CHECK(must(box.exec({.shell = "x"})).out == "x");
}

TEST_CASE_METHOD(Scripted, "a sandbox that is torn down late leaves its successor's record alone") {
  const TemporaryDirectory directory;
  runtime.emplace(
      RuntimeOptions{.sandbox = [&](const SessionContext&) { return world->provider(make_uid()); },
                     .state_directory = directory / "state"});
  const auto first = open();
  const auto first_id = must(first.info()).id;
  must(first.start());
  const auto gate = world->hold_once("pause", true);
  first.pause_async();
  REQUIRE(gate->reached());
  must(first.destroy({.force = true}));
  const auto second = open();
  gate->open();
  REQUIRE(eventually([&] { return !world->exists(first_id); }));

  start_runtime(5min, directory / "state");
  CHECK(must(runtime->find("s")).uid() == second.uid());
}

TEST_CASE_METHOD(Scripted, "a loss of files is remembered across a restart, until it is reported") {
  const TemporaryDirectory directory;
  start_runtime(5min, directory / "state");
  must(open().start());
  must(open().stop());
  world->set_exists("s", false);
  spec.on_start = [](const HookContext& /*hook*/) { throw std::runtime_error{"no luck"}; };
  start_runtime(5min, directory / "state");
  CHECK(error_of(open().start()).code == Errc::hook_failed);
  spec.on_start = {};
  start_runtime(5min, directory / "state");
  CHECK(must(open().start()).replaced);
  start_runtime(5min, directory / "state");
  CHECK_FALSE(must(open().start()).replaced);
}

TEST_CASE_METHOD(Scripted, "a pid from an earlier run names no process") {
  const TemporaryDirectory directory;
  std::vector<Pid> earlier;
  for (int run = 0; run < 3; ++run) {
    start_runtime(5min, directory / "state");
    const auto box = open();
    const auto process = must(box.spawn({.shell = "hang"}));
    for (const Pid pid : earlier) {
      CHECK_FALSE(must(box.process(pid).kill()));
    }
    earlier.push_back(process.pid());
  }
}

TEST_CASE_METHOD(Scripted, "a create that returns after the runtime has gone is torn down") {
  const TemporaryDirectory directory;
  const bool durable = GENERATE(false, true);
  start_runtime(500ms, durable ? directory / "state" : std::filesystem::path{});
  const auto gate = world->hold_once("create", true);
  const auto torn_down = world->hold_once("destroy");
  torn_down->open();
  open().start_async();
  REQUIRE(gate->reached());
  runtime.reset();
  gate->open();
  REQUIRE(torn_down->reached());
  CHECK(eventually([&] { return world.use_count() == 1; }));
  CHECK_FALSE(world->exists("s"));
}

TEST_CASE_METHOD(Scripted, "slow starts and hooks do not keep other sandboxes waiting") {
  constexpr int slow = 40;
  const auto gate = std::make_shared<Gate>();
  const bool in_hook = GENERATE(false, true);
  spec.on_start = [gate, in_hook](const HookContext& hook) {
    if (in_hook && hook.sandbox.session() != "quick") {
      gate->pass(hook.stop);
    }
  };
  for (int index = 0; index < slow; ++index) {
    if (!in_hook) {
      world->once("create", [gate](const Step& step) {
        gate->pass(step.stop);
        return Result<void>{};
      });
    }
    open(std::to_string(index)).start_async();
  }
  REQUIRE(gate->reached(slow));
  must(open("quick").start());
  gate->open();
}

TEST_CASE_METHOD(Scripted, "a stored session's overdue destroy is repeated until it works") {
  const TemporaryDirectory directory;
  start_runtime(5min, directory / "state");
  must(open().start());
  for (int failure = 0; failure < 3; ++failure) {
    world->fail_once("destroy");
  }
  CHECK(error_of(open().destroy()).code == Errc::destroy_failed);
  start_runtime(5min, directory / "state");
  std::ignore = runtime->find("s");
  CHECK(eventually([&] { return !world->exists("s"); }));
}
