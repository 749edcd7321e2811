// Random requests and provider faults, held against a plain model of the contract.

#include <algorithm>
#include <array>
#include <deque>
#include <scripted/scripted_provider.hpp>
#include <sstream>

#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

using namespace hutch;
using namespace hutch::test;

namespace {

enum class Request { start, exec, exec_asleep, pause, stop, destroy };

constexpr std::array steps{"find", "create", "connect", "stop", "destroy", "pause", "resume"};

/// No error stands for success.
using Answer = std::optional<Errc>;

struct Model {
  /// For each step, whether its next calls fail.
  std::map<std::string, std::deque<bool>> faults{};
  Calls calls{};
  Status status = Status::pending;
  bool exists = false;
  bool connected = false;
  bool stop_owed = false;
  bool destroy_failed = false;
  bool ever_lost = false;

  bool call(const std::string& step) {
    calls.push_back(step);
    auto& planned = faults[step];
    const bool fails = !planned.empty() && planned.front();
    if (!planned.empty()) {
      planned.pop_front();
    }
    return !fails;
  }

  bool tear_down(const std::string& step) {
    return (connected || call("find")) && (!exists || call(step));
  }

  bool stop() {
    stop_owed = !tear_down("stop");
    connected = connected && stop_owed;
    return !stop_owed;
  }

  bool lose() {
    ever_lost = true;
    status = Status::error;
    stop();
    return false;
  }

  bool wake() {
    if (status == Status::paused && !call("resume")) {
      return lose();
    }
    if (status != Status::running && status != Status::paused) {
      status = Status::error;
      if (((connected || stop_owed) && !stop()) || !call("find") ||
          !call(exists ? "connect" : "create")) {
        return false;
      }
      exists = connected = true;
    }
    status = Status::running;
    return true;
  }

  Answer destroy() {
    destroy_failed = status != Status::destroyed && !tear_down("destroy");
    status = destroy_failed ? Status::error : Status::destroyed;
    return destroy_failed ? Answer{Errc::destroy_failed} : Answer{};
  }

  Answer pause() {
    if (status != Status::running) {
      return status == Status::error ? Answer{Errc::not_ready} : Answer{};
    }
    status = Status::paused;
    return call("pause") || lose() ? Answer{} : Errc::stop_failed;
  }

  Answer answer(Request request) {
    if (request == Request::destroy) {
      return destroy();
    }
    if (status == Status::destroyed || destroy_failed) {
      return destroy_failed ? Errc::destroy_failed : Errc::destroyed;
    }
    switch (request) {
      case Request::start:
        return wake() ? Answer{} : Errc::start_failed;
      case Request::exec:
        return wake() ? Answer{} : Errc::not_ready;
      case Request::exec_asleep:
        return status == Status::running ? Answer{} : Errc::not_ready;
      case Request::pause:
        return pause();
      default:
        status = status == Status::stopped || stop() ? Status::stopped : Status::error;
        return status == Status::stopped ? Answer{} : Errc::stop_failed;
    }
  }
};

/// Counts each request's replies and keeps the last.
struct Replies {
  explicit Replies(std::size_t requests) : answers(requests), counts(requests) {}

  auto keep(std::size_t index) {
    return [this, index](const auto& result) {
      answers[index] = result ? Answer{} : result.error().code;
      ++counts[index];
    };
  }

  bool one_each() const {
    return std::all_of(counts.begin(), counts.end(), [](const auto& count) { return count == 1; });
  }

  std::vector<Answer> answers;
  std::vector<std::atomic<int>> counts;
};

void send(const Sandbox& box, Request request, Replies& replies, std::size_t index) {
  switch (request) {
    case Request::start:
      return box.start_async().then(replies.keep(index));
    case Request::exec:
    case Request::exec_asleep:
      return box.exec_async({.shell = "x"}, {.wake = request == Request::exec})
          .then(replies.keep(index));
    case Request::pause:
      return box.pause_async().then(replies.keep(index));
    case Request::stop:
      return box.stop_async().then(replies.keep(index));
    case Request::destroy:
      return box.destroy_async().then(replies.keep(index));
  }
}

void plan_faults(Model& model, World& world) {
  for (const auto* step : steps) {
    // Few pauses and resumes fail, since each counts as a loss, and many losses are backed off.
    const std::string_view name = step;
    const int count = name == "pause" || name == "resume" ? 1 : 6;
    for (int index = 0; index < count; ++index) {
      const bool fails = *rc::gen::resize(100, rc::gen::inRange(0, 4)) == 0;
      model.faults[step].push_back(fails);
      fails ? world.fail_once(step) : world.once(step, [](const Step&) { return Result<void>{}; });
    }
  }
}

void check_against_model(int callers) {
  Scripted scripted;
  Model model{.exists = *rc::gen::arbitrary<bool>()};
  scripted.world->set_exists("s", model.exists);
  plan_faults(model, *scripted.world);
  const auto requests = *rc::gen::container<std::vector<Request>>(
      rc::gen::weightedElement<Request>({{6, Request::start},
                                         {6, Request::exec},
                                         {3, Request::exec_asleep},
                                         {4, Request::pause},
                                         {6, Request::stop},
                                         {1, Request::destroy}}));
  const auto box = scripted.open();

  // The callers race for their turns to send, and wait for no reply, so the queue fills.
  Replies replies{requests.size()};
  std::mutex sending;
  std::size_t sent = 0;
  std::vector<std::jthread> threads(callers);
  for (auto& thread : threads) {
    thread = std::jthread{[&] {
      for (std::unique_lock lock{sending}; sent < requests.size(); lock.lock()) {
        send(box, requests[sent], replies, sent);
        ++sent;
        lock.unlock();
        std::this_thread::yield();
      }
    }};
  }
  threads.clear();
  RC_ASSERT(eventually([&] { return replies.one_each(); }));
  std::ignore = box.exec({.shell = "behind the last step"}, {.wake = false});

  bool caught_by_loss = false;
  for (std::size_t index = 0; index < requests.size(); ++index) {
    const auto expected = model.answer(requests[index]);
    // A command holds up nothing, so it may still be running when a later step loses the sandbox.
    const bool runs = requests[index] == Request::exec || requests[index] == Request::exec_asleep;
    const bool lost = runs && !expected && replies.answers[index] == Errc::sandbox_lost;
    caught_by_loss = caught_by_loss || lost;
    RC_ASSERT(lost || replies.answers[index] == expected);
  }
  RC_ASSERT(model.ever_lost || !caught_by_loss);
  auto calls = scripted.world->take_calls();
  std::erase_if(calls, [](const std::string& call) { return call.starts_with("run"); });
  RC_ASSERT(calls == model.calls);
  RC_ASSERT(box.status().value() == model.status);
  RC_ASSERT(!scripted.world->overlapped());
  scripted.runtime.reset();
  RC_ASSERT(replies.one_each());
}

}  // namespace

TEST_CASE("random requests and faults get the model's steps and one reply each") {
  const rc::detail::TestParams seeded{.seed = 20261225, .maxSuccess = 200, .maxSize = 60};
  rc::detail::TestListenerAdapter silent;
  // A race need not show again when RapidCheck reruns the case to describe it.
  std::ostringstream report;
  const auto property = [&] {
    try {
      check_against_model(8);
    } catch (const rc::detail::CaseResult& failure) {
      report << failure.description << "\n";
      throw;
    }
  };
  const auto result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata{}, seeded, silent);
  rc::detail::printResultMessage(result, report);
  INFO(report.str());
  CHECK(result.is<rc::detail::SuccessResult>());
}
