#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include <hutch/providers/commands.hpp>

namespace hutch::x11 {

/// The value of DISPLAY.
inline constexpr const char* display_name = ":0";

/// One of the X programs, running in the sandbox. Dropping it kills it.
class Program {
 public:
  static Result<std::unique_ptr<Program>> start(CommandRunner& runner,
                                                std::vector<std::string> argv);

  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  /// Waits until it prints to stdout. It is an error if it ends first.
  Result<void> await_output(Duration limit, const std::stop_token& stop);

  /// Waits until it ends. It is an error unless it exits 0.
  Result<void> await_success(Duration limit, const std::stop_token& stop);

  /// Kills it and waits until it is gone.
  Result<void> end(Duration limit, const std::stop_token& stop);

  bool ended() const;

  /// The last kilobyte of its stderr.
  std::string complaint() const;

 private:
  class Events;

  Program() = default;
  Result<void> wait(bool output_suffices, Duration limit, const std::stop_token& stop);
  Failure explain(const Result<Exit>& exit) const;

  std::string name_;
  std::shared_ptr<Events> events_;
  std::shared_ptr<RunningCommand> running_;
};

}  // namespace hutch::x11
