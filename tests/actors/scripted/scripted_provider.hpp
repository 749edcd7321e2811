#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <ostream>
#include <set>
#include <string>
#include <vector>

#include <hutch/embed/runtime.hpp>
#include <support/checks.hpp>

namespace hutch {

inline std::ostream& operator<<(std::ostream& out, Status status) {
  return out << to_string(status);
}

}  // namespace hutch

namespace hutch::test {

using Calls = std::vector<std::string>;

/// A place where a step or a hook waits until the test lets it go on.
class Gate {
 public:
  /// Returns when the gate opens, or `stop` is requested. Says whether it opened.
  bool pass(const std::stop_token& stop = {});
  void open();

  /// Waits until this many have come to the gate.
  bool reached(int count = 1) const;

 private:
  std::mutex mutex_;
  std::condition_variable_any opened_;
  bool open_ = false;
  std::atomic<int> arrivals_ = 0;
};

/// What scripted providers act on: which environments exist, what was called, and what goes wrong.
/// Their commands print their shell text and exit, but for "hang", which runs until it is killed.
class World : public std::enable_shared_from_this<World> {
 public:
  /// Runs at the beginning of a step, which fails if this does.
  using Script = std::function<Result<void>(const Step&)>;

  Capabilities capabilities{.commands = true, .processes = true, .pause = true};

  std::shared_ptr<Provider> provider(std::string id = {});

  /// Scripts the next call of a step, such as "create". Scripts for one step run in order.
  void once(const std::string& step, Script script);
  void fail_once(const std::string& step);

  /// The next call waits at the gate; a stubborn one ignores its stop token.
  std::shared_ptr<Gate> hold_once(const std::string& step, bool stubborn = false);

  void record(std::string call);

  /// The steps, commands and records since the last time.
  Calls take_calls();

  bool exists(const std::string& id);
  void set_exists(const std::string& id, bool exists);

  /// Reports the latest run as lost.
  void lose();

  /// Whether two steps for one id have ever run at once.
  bool overlapped() const { return overlapped_; }

  Result<void> run_step(const std::string& name, const Step& step);

 private:
  std::mutex mutex_;
  Calls calls_;
  std::multimap<std::string, Script> scripts_;
  std::set<std::string> existing_;
  std::set<std::string> stepping_;
  std::function<void(std::string)> report_lost_;
  std::atomic<bool> overlapped_ = false;
};

/// A runtime of scripted sandboxes, for `TEST_CASE_METHOD`.
struct Scripted {
  std::shared_ptr<World> world = std::make_shared<World>();
  /// What each new session gets, beside its provider.
  SandboxSpec spec{};
  std::optional<Runtime> runtime{};

  /// Opens a session, first starting the runtime if there is none.
  Sandbox open(const std::string& session = "s", SessionOptions options = {});
  void start_runtime(Duration step_timeout = std::chrono::minutes{5},
                     std::filesystem::path state_directory = {});
};

}  // namespace hutch::test
