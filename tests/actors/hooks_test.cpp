#include <scripted/scripted_provider.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/worker_pool.hpp>

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;

namespace {

Hook running(std::string shell, std::shared_ptr<Gate> gate = nullptr) {
  return [shell, gate](const HookContext& hook) {
    if (gate) {
      gate->pass(hook.stop);
    }
    return hook.sandbox.exec({.shell = shell});
  };
}

}  // namespace

TEST_CASE_METHOD(Scripted, "no outside command runs during on_start") {
  const auto gate = std::make_shared<Gate>();
  spec.on_start = running("hook", gate);
  const auto box = open();
  box.start_async();
  REQUIRE(gate->reached());
  auto outside = box.exec_async({.shell = "outside"});
  CHECK(must(box.status()) == Status::starting);
  gate->open();
  must(outside.get());
  must(box.start());
  CHECK(world->take_calls() == Calls{"find", "create", "run hook", "run outside"});
}

TEST_CASE_METHOD(Scripted, "no outside command runs during teardown") {
  const auto gate = std::make_shared<Gate>();
  spec.on_stop = running("hook", gate);
  const auto box = open();
  must(box.start());
  world->take_calls();
  box.stop_async();
  REQUIRE(gate->reached());
  auto outside = box.exec_async({.shell = "outside"});
  CHECK(must(box.status()) == Status::stopping);
  gate->open();
  must(outside.get());
  CHECK(world->take_calls() == Calls{"run hook", "stop", "find", "connect", "run outside"});
}

TEST_CASE_METHOD(Scripted, "a failed hook fails the start and runs again on the next") {
  const auto outcomes = std::make_shared<std::vector<StartOutcome>>();
  spec.on_start = [outcomes](const HookContext& hook) {
    outcomes->push_back(hook.outcome);
    if (outcomes->size() == 1) {
      throw std::runtime_error{"no luck"};
    }
  };
  const auto box = open();
  const auto error = error_of(box.start());
  CHECK(error.code == Errc::hook_failed);
  CHECK_THAT(error.message, Catch::Contains("no luck"));
  CHECK(must(box.status()) == Status::error);
  must(box.start());
  must(box.pause());
  must(box.start());
  CHECK(*outcomes == std::vector{StartOutcome::created, StartOutcome::connected});
}

TEST_CASE_METHOD(Scripted, "a teardown hook's failure is reported, and teardown still happens") {
  spec.on_stop = [](const HookContext&) -> Result<void> { return fail(Errc::internal, "no"); };
  spec.on_destroy = running("needs a running sandbox");
  const auto box = open();
  must(box.start());
  CHECK(error_of(box.stop()).code == Errc::hook_failed);
  CHECK(must(box.status()) == Status::stopped);
  CHECK(error_of(box.destroy()).cause == Errc::not_ready);
  CHECK(must(box.status()) == Status::destroyed);
  CHECK_FALSE(world->exists("s"));
}

TEST_CASE_METHOD(Scripted, "a hook that hangs is left behind, and cannot restart the sandbox") {
  start_runtime(500ms);
  const auto gate = std::make_shared<Gate>();
  const auto late = std::make_shared<std::atomic<Errc>>(Errc::internal);
  spec.on_stop = [gate, late](const HookContext& hook) {
    gate->pass();
    *late = hook.sandbox.exec({.shell = "late"}).error().code;
  };
  const auto box = open();
  must(box.start());
  CHECK(error_of(box.stop()).cause == Errc::timeout);
  gate->open();
  CHECK(eventually([&] { return *late == Errc::cancelled; }));
  CHECK(must(box.status()) == Status::stopped);
}

TEST_CASE_METHOD(Scripted, "more hooks than pool threads, each running a command, all finish") {
  const auto gate = std::make_shared<Gate>();
  const auto threads = static_cast<int>(PoolBounds{}.threads);
  spec.on_start = running("hook", gate);
  std::vector<Pending<StartResult>> starts;
  starts.reserve(3 * threads);
  for (int session = 0; session < 3 * threads; ++session) {
    starts.push_back(open(std::to_string(session)).start_async());
  }
  REQUIRE(gate->reached(threads));
  gate->open();
  for (auto& start : starts) {
    must(start.get());
  }
}

TEST_CASE_METHOD(Scripted, "a hook that blocks on its own sandbox gets an error, not a deadlock") {
  std::vector<Errc> codes;
  spec.on_start = [&](const HookContext& hook) {
    const auto other = runtime->sandbox("s").value();
    codes = {other.exec({.shell = "other"}).error().code, other.stop().error().code,
             other.exec({.shell = "other"}, {.on_stdout = [](auto) {}}).error().code,
             other.spawn({.shell = "other"}).error().code, hook.sandbox.stop().error().code};
    return other.info();
  };
  const auto box = open();
  must(box.exec({.shell = "x"}));
  CHECK(codes == std::vector(5, Errc::invalid_argument));
  CHECK(must(box.status()) == Status::running);
  CHECK(world->take_calls() == Calls{"find", "create", "run x"});
}

TEST_CASE_METHOD(Scripted, "set_on_start composes hooks") {
  spec.on_start = running("first");
  const auto box = open();
  const auto then_run = [](const std::string& shell) {
    return [shell](const Hook& previous) -> Hook {
      return [=](const HookContext& hook) {
        return previous(hook).and_then([&] { return running(shell)(hook); });
      };
    };
  };
  must(box.set_on_start(then_run("second")));
  must(box.set_on_start_async(then_run("third")).get());
  must(box.start());
  CHECK(world->take_calls() == Calls{"find", "create", "run first", "run second", "run third"});
}

TEST_CASE_METHOD(Scripted, "an earlier hook's handle is just another handle to a later hook") {
  start_runtime(10s);
  const auto kept = std::make_shared<std::optional<Sandbox>>();
  spec.on_start = [kept](const HookContext& hook) { *kept = hook.sandbox; };
  spec.on_stop = [kept](const HookContext&) { return (*kept)->exec({.shell = "x"}); };
  const auto box = open();
  must(box.start());
  CHECK(error_of(box.stop()).cause == Errc::invalid_argument);
}

TEST_CASE_METHOD(Scripted,
                 "on_start hears of a replacement until it has succeeded, and no longer") {
  std::vector<bool> heard;
  spec.on_start = [&](const HookContext& hook) {
    heard.push_back(hook.replaced);
    if (heard.size() == 2) {
      throw std::runtime_error{"no luck"};
    }
  };
  const auto box = open();
  must(box.exec({.shell = "x"}));
  must(box.stop());
  world->set_exists("s", false);
  CHECK(error_of(box.exec({.shell = "x"})).code == Errc::not_ready);
  CHECK(error_of(box.exec({.shell = "x"})).code == Errc::files_lost);
  must(box.exec({.shell = "x"}));
  must(box.stop());
  must(box.exec({.shell = "x"}));
  CHECK(heard == std::vector{false, true, true, false});
}

TEST_CASE_METHOD(Scripted, "destroying a runtime waits for a hook that heeds its stop token") {
  const auto gate = std::make_shared<Gate>();
  const auto returned = std::make_shared<std::atomic<bool>>(false);
  spec.on_start = [gate, returned](const HookContext& hook) {
    gate->pass(hook.stop);
    std::this_thread::sleep_for(100ms);  // Its own clearing up.
    *returned = true;
  };
  open().start_async();
  REQUIRE(gate->reached());
  runtime.reset();
  CHECK(*returned);
}

TEST_CASE_METHOD(Scripted, "a runtime can be destroyed from on_start") {
  const auto destroyed = std::make_shared<std::atomic<bool>>(false);
  spec.on_start = [this, destroyed](const HookContext&) {
    runtime.reset();
    *destroyed = true;
  };
  CHECK(error_of(open().start()).cause == Errc::cancelled);
  REQUIRE(eventually([&] { return destroyed->load(); }));
  CHECK_FALSE(world->exists("s"));
}
