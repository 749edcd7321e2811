#include <caf/send.hpp>

#include <hutch/actors/context.hpp>

#include "supervised.hpp"

using namespace hutch;
using namespace hutch::test;

TEST_CASE_METHOD(Supervised,
                 "a killed sandbox actor answers its callers, and its session goes on") {
  const auto box = must(ask(supervisor, request::Open{"s"}).get());
  auto running = ask(box.actor, request::Exec{{.shell = "hang"}});
  REQUIRE(
      eventually([&] { return !must(ask(box.actor, request::ListProcesses{}).get()).empty(); }));
  const auto gate = world->hold_once("pause");
  auto pausing = ask(box.actor, request::Pause{});
  auto queued = ask(box.actor, request::Start{});
  REQUIRE(gate->reached());

  caf::anon_send_exit(box.actor, caf::exit_reason::kill);
  CHECK(error_of(running.get()).code == Errc::sandbox_lost);
  CHECK(error_of(pausing.get()).code == Errc::sandbox_lost);
  CHECK(error_of(queued.get()).code == Errc::sandbox_lost);
  CHECK(error_of(ask(box.actor, request::Start{}).get()).code == Errc::sandbox_lost);

  SandboxRef again;
  REQUIRE(eventually([&] {
    again = must(ask(supervisor, request::Open{"s"}).get());
    return again.actor != box.actor;
  }));
  CHECK(again.uid == box.uid);
  CHECK(must(ask(again.actor, request::Start{}).get()).outcome == StartOutcome::connected);
}

TEST_CASE_METHOD(Supervised, "dropping the supervisor's last handle ends its sandboxes") {
  const auto box = must(ask(supervisor, request::Open{"s"}).get());
  must(ask(box.actor, request::Start{}).get());
  supervisor = nullptr;
  CHECK(eventually([&] { return !world->exists("s"); }));
}

TEST_CASE_METHOD(Supervised, "a start that is cut short before it gets a thread removes no files") {
  const auto impatient =
      must(spawn_supervisor(system, {.factory =
                                         [this](const SessionContext&) {
                                           return SandboxDefinition{.provider = world->provider()};
                                         },
                                     .step_timeout = std::chrono::milliseconds{500}}));
  const auto box = must(ask(impatient.supervisor, request::Open{"s"}).get());
  must(ask(box.actor, request::Start{}).get());
  must(ask(box.actor, request::Stop{}).get());

  const auto gate = std::make_shared<Gate>();
  for (std::size_t thread = 0; thread < 10 * patient_pool.threads; ++thread) {
    impatient.context->steps.post([gate] { gate->pass(); });
  }
  CHECK(error_of(ask(box.actor, request::Start{}).get()).code == Errc::timeout);
  gate->open();
  REQUIRE(eventually([&] { return ask(box.actor, request::Stop{}).get().has_value(); }));
  CHECK(world->exists("s"));
}

// Whichever thread drops the last handle ends the actor, and uses the system until it has.
TEST_CASE_METHOD(Supervised, "a shutdown waits for a sandbox that is ending on another thread") {
  auto box = must(ask(supervisor, request::Open{"s"}).get());
  must(ask(box.actor, request::Destroy{}).get());
  must(ask(supervisor, request::List{}).get());
  const auto gate = std::make_shared<Gate>();
  // CAF drops what is attached to an actor after it has told the actor's monitors.
  box.actor->attach_functor(
      [slow = std::shared_ptr<void>{nullptr, [gate](void*) { gate->pass(); }}] {});
  const std::jthread dropping{[&] { box.actor = nullptr; }};
  CHECK(gate->reached());
  auto shutdown = ask(supervisor, request::Shutdown{});
  CHECK(ask(supervisor, request::List{}).get().has_value());
  gate->open();
  must(shutdown.get());
}

TEST_CASE_METHOD(Supervised, "a crashed actor's stuck step comes before its successor's steps") {
  const auto box = must(ask(supervisor, request::Open{"s"}).get());
  const auto old_pid = must(ask(box.actor, request::Spawn{{.shell = "hang"}}).get()).pid;
  const auto gate = world->hold_once("pause", true);
  [[maybe_unused]] const auto pausing = ask(box.actor, request::Pause{});
  REQUIRE(gate->reached());
  caf::anon_send_exit(box.actor, caf::exit_reason::kill);
  SandboxRef again;
  REQUIRE(eventually([&] {
    again = must(ask(supervisor, request::Open{"s"}).get());
    return again.actor != box.actor;
  }));

  auto spawned = ask(again.actor, request::Spawn{{.shell = "hang"}});
  CHECK(spawned.wait_for(std::chrono::milliseconds{200}) == std::future_status::timeout);
  gate->open();
  CHECK(must(spawned.get()).pid != old_pid);
  CHECK_FALSE(world->overlapped());
}
