#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include <hutch/embed/tools/tools.hpp>
#include <hutch/platform/posix/reactor.hpp>

namespace hutch::tools {

/// Runs `task` on one of the runtime's callback threads, unless the timer is dropped first.
Reactor::Timer after(const Sandbox& box, Duration delay, std::function<void()> task);

/// Reports a call's progress: soon after new output, and every second without any.
class ProgressReporter : public std::enable_shared_from_this<ProgressReporter> {
 public:
  ProgressReporter(Sandbox box, std::function<void(const ToolProgress&)> report)
      : box_(std::move(box)), report_(std::move(report)) {}

  void start();

  /// Takes a chunk of the command's output. Never waits for a report.
  void note(std::string_view output);

  /// Waits for a report that is under way. None follows.
  void stop();

 private:
  void arm();
  void tick();

  Sandbox box_;
  std::mutex mutex_;
  std::function<void(const ToolProgress&)> report_;
  Deadline began_ = Deadline::clock::now();
  ToolProgress reported_;
  Reactor::Timer timer_;
  std::mutex latest_mutex_;
  std::string latest_;
};

}  // namespace hutch::tools
