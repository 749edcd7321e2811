#include <future>
#include <scripted/scripted_provider.hpp>

#include <hutch/actors/drop_on_pool.hpp>
#include <hutch/actors/lifecycle/request_queue.hpp>

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;

TEST_CASE_METHOD(Scripted, "a start creates, and after a stop connects") {
  const auto box = open();
  CHECK(must(box.status()) == Status::pending);
  CHECK(must(box.start()).outcome == StartOutcome::created);
  CHECK(must(box.start()).outcome == StartOutcome::connected);
  CHECK(must(box.is_ready()));
  must(box.stop());
  must(box.stop());
  const auto again = must(box.start());
  CHECK(again.outcome == StartOutcome::connected);
  CHECK_FALSE(again.replaced);
  CHECK(world->take_calls() == Calls{"find", "create", "stop", "find", "connect"});
}

TEST_CASE_METHOD(Scripted, "100 concurrent starts create once") {
  const auto box = open();
  std::atomic<int> created = 0;
  std::atomic<int> connected = 0;
  {
    std::vector<std::jthread> callers;
    callers.reserve(100);
    for (int caller = 0; caller < 100; ++caller) {
      callers.emplace_back([&] {
        if (const auto started = box.start()) {
          ++(started->outcome == StartOutcome::created ? created : connected);
        }
      });
    }
  }
  CHECK(created == 1);
  CHECK(connected == 99);
  CHECK(world->take_calls() == Calls{"find", "create"});
}

TEST_CASE_METHOD(Scripted, "a start queued behind destroy gets the destroyed error") {
  const auto box = open();
  must(box.start());
  const auto gate = world->hold_once("destroy");
  auto destroying = box.destroy_async();
  auto starting = box.start_async();
  auto stopping = box.stop_async();
  CHECK(must(box.status()) == Status::destroying);
  gate->open();
  must(destroying.get());
  CHECK(error_of(starting.get()) == Error{Errc::destroyed, "Cannot start a destroyed sandbox"});
  CHECK(error_of(stopping.get()).code == Errc::destroyed);
  CHECK(error_of(box.exec({.shell = "x"})).code == Errc::destroyed);
  CHECK(must(box.status()) == Status::destroyed);
  must(box.destroy());
}

TEST_CASE_METHOD(Scripted, "status, info and the process list start nothing") {
  const auto box = open();
  CHECK(must(box.info()).status == Status::pending);
  CHECK(must(box.processes()).empty());
  CHECK_FALSE(must(box.process(7).kill()));
  CHECK(error_of(box.exec({.shell = "x"}, {.wake = false})).code == Errc::not_ready);
  CHECK(world->take_calls().empty());
}

TEST_CASE_METHOD(Scripted, "a failed connect never falls back to create") {
  world->set_exists("s", true);
  world->fail_once("connect");
  const auto box = open();
  const auto error = error_of(box.exec({.shell = "x"}));
  CHECK(error.code == Errc::not_ready);
  CHECK_THAT(error.message, Catch::Contains("connect went wrong"));
  CHECK(must(box.status()) == Status::error);
  CHECK(must(box.exec({.shell = "x"})).out == "x");
  CHECK(world->take_calls() == Calls{"find", "connect", "find", "connect", "run x"});
}

TEST_CASE_METHOD(Scripted, "an environment that is gone is replaced, and the next start says so") {
  const auto box = open();
  must(box.start());
  must(box.stop());
  world->set_exists("s", false);
  CHECK(must(box.start()).replaced);
  CHECK_FALSE(must(box.start()).replaced);
  must(box.exec({.shell = "x"}));
}

TEST_CASE_METHOD(Scripted, "the first request after files are lost fails, and runs nothing") {
  const auto box = open();
  must(box.start());
  must(box.stop());
  world->set_exists("s", false);
  world->take_calls();
  const auto error =
      GENERATE(false, true) ? error_of(box.exec({.shell = "x"})) : error_of(box.ensure_running());
  CHECK(error.code == Errc::files_lost);
  CHECK_THAT(error.message, Catch::Contains("none of its earlier files"));
  CHECK(world->take_calls() == Calls{"find", "create"});
  must(box.exec({.shell = "x"}));
  CHECK_FALSE(must(box.start()).replaced);
}

TEST_CASE_METHOD(Scripted, "all requests that wait for the start that finds a loss are refused") {
  const auto box = open();
  must(box.start());
  must(box.stop());
  world->set_exists("s", false);
  std::promise<void> queued;
  must(box.set_on_start([waiting = queued.get_future().share()](const Hook& /*previous*/) -> Hook {
    return [waiting](const HookContext& hook) {
      waiting.wait();
      return hook.sandbox.exec({.shell = "set-up"});
    };
  }));
  world->take_calls();
  auto first = box.exec_async({.shell = "first"});
  auto second = box.exec_async({.shell = "second"});
  must(box.status());
  queued.set_value();
  CHECK(error_of(first.get()).code == Errc::files_lost);
  CHECK(error_of(second.get()).code == Errc::files_lost);
  CHECK(world->take_calls() == Calls{"find", "create", "run set-up"});
}

TEST_CASE_METHOD(Scripted, "stop and destroy of an unstarted sandbox tear down an earlier run's") {
  world->set_exists("stopped", true);
  world->set_exists("destroyed", true);
  must(open("stopped").stop());
  must(open("destroyed").destroy());
  must(open("absent").destroy());
  CHECK(world->take_calls() == Calls{"find", "stop", "find", "destroy", "find"});
}

TEST_CASE_METHOD(Scripted, "stop and destroy end a running command as killed") {
  const auto box = open();
  auto running = box.exec_async({.shell = "hang"});
  REQUIRE(eventually([&] { return !must(box.processes()).empty(); }));
  must(GENERATE(true, false) ? box.stop() : box.destroy());
  const auto result = must(running.get());
  CHECK(result.ending == Ending::killed);
  CHECK(result.exit_code == 137);
  CHECK(result.out == "hang");
}

TEST_CASE_METHOD(Scripted, "a start that hangs ends at its deadline, and what it made is removed") {
  start_runtime(500ms);
  const auto box = open();
  const auto gate = world->hold_once("create", true);
  CHECK(error_of(box.start()).code == Errc::timeout);
  CHECK(must(box.status()) == Status::error);
  CHECK(error_of(box.stop()).code == Errc::timeout);
  CHECK(world->take_calls() == Calls{"find", "create"});

  gate->open();
  CHECK(must(box.start()).outcome == StartOutcome::created);
  CHECK(world->take_calls() == Calls{"destroy", "find", "create"});
  CHECK_FALSE(world->overlapped());
}

TEST_CASE_METHOD(Scripted, "more hung starts than threads delay no other sandbox for good") {
  std::vector<std::shared_ptr<Gate>> gates;
  std::vector<Pending<void>> destroys;
  for (std::size_t index = 0; index < PoolBounds{}.threads + 4; ++index) {
    const auto box = open(std::to_string(index));
    gates.push_back(world->hold_once("create", true));
    box.start_async();
    REQUIRE(gates.back()->reached());
    destroys.push_back(box.destroy_async({.force = true}));
  }
  CHECK(must(open("other").exec({.shell = "x"})).out == "x");
  for (const auto& gate : gates) {
    gate->open();
  }
  for (auto& destroy : destroys) {
    must(destroy.get());
  }
}

TEST_CASE_METHOD(Scripted, "a forced destroy cancels a start, even past a full queue") {
  const auto box = open();
  const auto gate = world->hold_once("create");
  auto starting = box.start_async();
  REQUIRE(gate->reached());
  must(open("other").exec({.shell = "x"}));

  std::vector<Pending<StartResult>> queued;
  queued.reserve(max_waiting_requests);
  for (std::size_t index = 0; index < max_waiting_requests; ++index) {
    queued.push_back(box.start_async());
  }
  CHECK(error_of(box.destroy()).code == Errc::resource_exhausted);
  must(box.destroy({.force = true}));
  CHECK(error_of(starting.get()).code == Errc::cancelled);
  CHECK(error_of(queued.back().get()).message == "Cannot start a destroyed sandbox");
  CHECK_FALSE(world->exists("s"));
}

TEST_CASE_METHOD(Scripted, "a forced destroy that cuts a pause or a resume short loses nothing") {
  const std::string step = GENERATE("pause", "resume");
  const bool stubborn = GENERATE(false, true);
  CAPTURE(step, stubborn);
  const auto box = open();
  auto waiting = must(box.spawn({.shell = "hang"})).wait_async();
  const auto gate = world->hold_once(step, stubborn);
  auto pausing = box.pause_async();
  auto resuming = box.ensure_running_async();
  REQUIRE(gate->reached());
  must(box.destroy({.force = true}));
  CHECK(must(waiting.get()).ending == Ending::killed);
  CHECK(error_of((step == "pause" ? pausing : resuming).get()).code == Errc::cancelled);
  gate->open();
  CHECK(eventually([&] { return !world->exists("s"); }));
}

TEST_CASE_METHOD(Scripted, "a step that ignores a forced destroy keeps its id until all is gone") {
  const auto box = open();
  const auto gate = world->hold_once("create", true);
  box.start_async();
  REQUIRE(gate->reached());
  must(box.destroy({.force = true}));
  CHECK(error_of(box.start()).code == Errc::destroyed);
  CHECK(error_of(runtime->sandbox("s")).code == Errc::already_exists);

  world->fail_once("destroy");
  gate->open();
  REQUIRE(eventually([&] { return runtime->sandbox("s").has_value(); }));
  CHECK(world->take_calls() == Calls{"find", "create", "destroy", "destroy"});
  CHECK_FALSE(world->exists("s"));
}

TEST_CASE_METHOD(Scripted, "a cancelled request leaves the queue, and the start goes on") {
  const auto box = open();
  const auto gate = world->hold_once("create");
  const std::stop_source stop;
  auto first = box.exec_async({.shell = "first"}, {.stop = stop.get_token()});
  auto second = box.exec_async({.shell = "second"}, {.stop = stop.get_token()});
  auto third = box.exec_async({.shell = "third"});
  REQUIRE(gate->reached());
  stop.request_stop();
  CHECK(error_of(first.get()).code == Errc::cancelled);
  CHECK(error_of(second.get()).code == Errc::cancelled);
  gate->open();
  must(third.get());
  CHECK(world->take_calls() == Calls{"find", "create", "run third"});
}

TEST_CASE_METHOD(Scripted, "a lost sandbox fails its callers and starts again on the same files") {
  const auto box = open();
  for (int loss = 0; loss < 4; ++loss) {
    const auto process = must(box.spawn({.shell = "hang"}));
    world->lose();
    CHECK(error_of(process.wait()).code == Errc::sandbox_lost);
    CHECK(must(box.status()) == Status::error);
  }
  world->take_calls();
  CHECK(must(box.start()).outcome == StartOutcome::connected);
  CHECK(world->take_calls().back() == "connect");
}

TEST_CASE_METHOD(Scripted, "a loss during a start fails that start") {
  world->once("create", [](const Step& step) -> Result<void> {
    step.report_lost("it died at once");
    return {};
  });
  const auto box = open();
  CHECK(error_of(box.start()).cause == Errc::sandbox_lost);
  CHECK(must(box.start()).outcome == StartOutcome::connected);
}

TEST_CASE_METHOD(Scripted, "a provider without processes says so") {
  world->capabilities = {.commands = true};
  const auto box = open();
  const Error expected{
      Errc::feature_not_supported, "Sandbox does not support processes", {}, "processes"};
  CHECK(error_of(box.processes()) == expected);
  CHECK(error_of(box.process(1).kill()) == expected);
  CHECK(error_of(box.spawn({.shell = "x"})) == expected);
  CHECK(error_of(box.pause()).feature == "pause");
  CHECK(error_of(box.files().read("x")).feature == "files");
  CHECK(error_of(box.add_mount({"/a", "/b"})).feature == "mounts");
  CHECK(error_of(box.narrow_network(HostRules{})).feature == "network rules");
  CHECK_FALSE(box.supports_checkpoints());
  CHECK_FALSE(must(box.snapshot()).checkpoint);
  CHECK(must(must(box.stream({.shell = "x"})).follow({})).out == "x");
}

TEST_CASE_METHOD(Scripted, "a resume that returns after its deadline leaves no half-run sandbox") {
  start_runtime(500ms);
  const auto box = open();
  must(box.start());
  must(box.pause());
  const auto gate = world->hold_once("resume", true);
  CHECK(error_of(box.start()).code == Errc::timeout);
  gate->open();
  REQUIRE(eventually([&] { return box.start().has_value(); }));
  CHECK(must(box.exec({.shell = "x"})).out == "x");
}

TEST_CASE_METHOD(Scripted, "a loss does not revive a sandbox that a forced destroy gave up") {
  const auto box = open();
  must(box.start());
  const auto gate = world->hold_once("pause", true);
  box.pause_async();
  REQUIRE(gate->reached());
  must(box.destroy({.force = true}));
  world->lose();
  CHECK(must(box.status()) == Status::destroyed);

  gate->open();
  CHECK(eventually([&] { return !world->exists("s"); }));
  CHECK_FALSE(world->overlapped());
}

TEST_CASE_METHOD(Scripted,
                 "a restore that is cancelled while it stops the sandbox goes no further") {
  world->capabilities.checkpoints = true;
  const auto box = open();
  must(box.snapshot("earlier"));
  world->take_calls();
  const auto gate = world->hold_once("stop", true);
  const std::stop_source stop;
  auto restoring = box.restore_async("earlier", {.stop = stop.get_token()});
  REQUIRE(gate->reached());
  stop.request_stop();
  CHECK(error_of(restoring.get()).code == Errc::cancelled);
  gate->open();
  must(box.stop());
  CHECK(world->take_calls() == Calls{"stop"});
}

TEST_CASE_METHOD(Scripted, "a provider whose destructor waits holds up no request") {
  Gate gate;
  const Runtime own{{.sandbox = [&](const SessionContext&) {
    const auto provider = world->provider();
    return std::shared_ptr<Provider>{provider.get(), [&gate, provider](auto*) { gate.pass(); }};
  }}};
  auto destroying = must(own.sandbox("s")).destroy_async();
  CHECK(gate.reached());
  CHECK(eventually([&] { return destroying.ready(); }, 10s));
  gate.open();
}

TEST_CASE("what an actor drops last is destroyed on a pool thread") {
  const auto services = must(Services::open({}));
  std::atomic<bool> on_pool = false;
  const auto note = [&](int*) { on_pool = services->pool().is_current(); };
  drop_on_pool(services, std::shared_ptr<int>{nullptr, note});
  services->pool().drain();
  CHECK(on_pool);
}
