#include <hutch/actors/lifecycle/table.hpp>
#include <support/checks.hpp>

using namespace hutch;
using namespace std::chrono_literals;

TEST_CASE("the table gives the contract's action in every cell") {
  using enum Action;
  struct Row {
    Status status;
    Action start, pause, stop, destroy;
  };
  const auto row = GENERATE(values<Row>({
      {Status::pending, Action::start, none, stop, destroy},
      {Status::running, none, pause, stop, destroy},
      {Status::paused, resume, none, stop, destroy},
      {Status::stopped, Action::start, none, none, destroy},
      {Status::error, Action::start, refuse_not_ready, stop, destroy},
      {Status::destroyed, refuse_destroyed, refuse_destroyed, refuse_destroyed, none},
  }));
  const Condition condition{.status = row.status};
  CAPTURE(to_string(row.status));
  CHECK(decide(condition, Intent::start, true) == row.start);
  CHECK(decide(condition, Intent::use, true) == row.start);
  CHECK(decide(condition, Intent::pause, true) == row.pause);
  CHECK(decide(condition, Intent::stop, true) == row.stop);
  CHECK(decide(condition, Intent::destroy, true) == row.destroy);

  const bool would_wake = row.start == Action::start || row.start == resume;
  CHECK(decide(condition, Intent::use, false) == (would_wake ? refuse_not_ready : row.start));
}

TEST_CASE("after a failed destroy the table allows only another") {
  const Condition condition{.status = Status::error, .destroy_failed = true};
  for (const auto intent :
       {Intent::start, Intent::use, Intent::pause, Intent::stop, Intent::save, Intent::adjust}) {
    CHECK(decide(condition, intent, true) == Action::refuse_destroy_failed);
  }
  CHECK(decide(condition, Intent::destroy, true) == Action::destroy);
}

TEST_CASE("a save starts only a sandbox that has no environment") {
  CHECK(decide({.status = Status::stopped, .created = true}, Intent::save, true) == Action::none);
  CHECK(decide({.status = Status::paused, .created = true}, Intent::save, true) == Action::none);
  CHECK(decide({.status = Status::stopped}, Intent::save, true) == Action::start);
}

TEST_CASE("the restart delay spares the first losses, doubles, and is capped") {
  CHECK(restart_delay(2) == 0ms);
  CHECK(restart_delay(3) == 100ms);
  CHECK(restart_delay(4) == 200ms);
  CHECK(restart_delay(1'000'000) == 30s);
}
