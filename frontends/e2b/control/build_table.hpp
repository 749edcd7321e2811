#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include <hutch/embed/templates/building/listed_templates.hpp>
#include <hutch/frontends/e2b/control/build_log.hpp>
#include <hutch/frontends/http/waiting.hpp>
#include <hutch/platform/task_set.hpp>

namespace hutch::e2b {

/// The work for one build, or for several identical ones.
struct BuildJob {
  std::shared_ptr<BuildLog> log{};
  /// Absent until it has ended.
  std::optional<Result<void>> outcome{};
};

/// A build that a client has asked for.
struct RequestedBuild {
  /// Its list is empty, since that goes to the job.
  building::ListedBuild wanted{};
  /// Null until the client has sent the steps.
  std::shared_ptr<const BuildJob> job{};
};

/// A server's builds, which last until it ends or needs the room. It is for the loop alone.
class BuildTable {
 public:
  static constexpr std::size_t max_running = 8;
  static constexpr std::size_t max_jobs = 256;
  static constexpr std::size_t max_builds = 10'000;
  static constexpr std::size_t max_finished_log_bytes = std::size_t{64} << 20;
  static constexpr Duration time_limit = std::chrono::hours{1};

  explicit BuildTable(building::ListedTemplates templates) : templates_(std::move(templates)) {}

  /// Gives the build its id.
  Result<std::shared_ptr<RequestedBuild>> add(building::ListedBuild wanted);

  /// Null if there is none.
  std::shared_ptr<RequestedBuild> find(const std::string& id) const;

  /// Returns a job that has ended if the template is up to date, and else the one that is under
  /// way for an identical build, or a new one.
  Task<Result<std::shared_ptr<const BuildJob>>> start(building::ListedBuild build,
                                                      BuildOptions options);

 private:
  Task<> run(std::shared_ptr<BuildJob> job, std::string identity, building::ListedBuild build,
             BuildOptions options);
  void forget_old_logs();

  building::ListedTemplates templates_;
  std::map<std::string, std::shared_ptr<RequestedBuild>> builds_;
  /// The ids, oldest first.
  std::deque<std::string> order_;
  /// Those that have not ended, by `identity_of`.
  std::map<std::string, std::shared_ptr<BuildJob>> jobs_;
  /// Those that have ended and still have their logs, oldest first.
  std::deque<std::pair<std::weak_ptr<BuildJob>, std::size_t>> finished_;
  std::size_t finished_log_bytes_ = 0;
  std::size_t running_ = 0;
  http::Signal has_room_;
  TaskSet tasks_;
};

}  // namespace hutch::e2b
