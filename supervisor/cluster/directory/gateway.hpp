#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include <hutch/platform/http_client/http_client.hpp>
#include <hutch/platform/posix/reactor.hpp>
#include <hutch/supervisor/cluster/directory/directory.hpp>
#include <hutch/supervisor/cluster/directory/transaction.hpp>

namespace hutch::cluster::etcd {

/// Carries requests to whichever member of etcd answers. Only the reactor's thread uses it.
///
/// A request that goes unanswered is sent again, so each must be safe to apply twice.
class Gateway {
 public:
  /// Each call under way takes a connection.
  static constexpr std::size_t max_calls = 32;
  static constexpr std::size_t max_waiting = 16'384;

  Gateway(Reactor& reactor, const DirectoryOptions& options);

  /// `method` is a path beneath /v3/, such as "lease/grant".
  void call(std::string method, std::string body, Done<JsonReader> done);
  void transact(const Transaction& transaction, Done<Outcome> done);

  /// Grants a lease, and gives its id.
  void grant(std::chrono::seconds time_to_live, Done<std::int64_t> done);

  /// Makes one attempt that bypasses the queue, at the member `skip` places after the last to
  /// answer.
  void call_once(std::string_view method, std::string body, std::size_t skip, Duration timeout,
                 Done<JsonReader> done);

  /// Opens a streamed reply from the last member to answer. Returns null after `close`.
  std::shared_ptr<http_client::Call> stream(std::string_view method, std::string body);

  /// `listener` is called whenever a member fails to answer, or another answers in its place. A
  /// stream to it may then have gone silent without ending.
  void on_doubt(std::function<void()> listener) { on_doubt_ = std::move(listener); }

  /// Asks the last member to answer whether etcd is at its quota, for `check_space`.
  void poll_space();

  /// Fails while etcd is known to be at its quota. Any thread may call it.
  Result<void> check_space() const;

  /// Fails every call, now and later, with `cancelled`.
  void close();

 private:
  struct Job {
    std::string method{};
    std::string body{};
    Done<JsonReader> done{};
    Deadline limit{};
    std::size_t first_member = 0;
    std::size_t attempts = 0;
    Reactor::Timer pause{};
  };

  http_client::Request request(std::size_t member, std::string_view method, std::string body) const;
  void send(std::size_t member, std::string_view method, std::string body, Duration timeout,
            Done<JsonReader> done);
  void start_waiting();
  void attempt(const std::shared_ptr<Job>& job);
  void retry(const std::shared_ptr<Job>& job);
  void finish(const std::shared_ptr<Job>& job, Result<JsonReader> result);
  Failure unreachable() const;

  Reactor& reactor_;
  const DirectoryOptions& options_;
  std::optional<http_client::Client> client_;
  std::function<void()> on_doubt_;
  std::deque<std::shared_ptr<Job>> waiting_;
  std::set<std::shared_ptr<Job>> under_way_;
  std::size_t last_member_ = 0;
  Deadline last_answer_{};
  std::string last_failure_;
  std::atomic<bool> full_ = false;
};

}  // namespace hutch::cluster::etcd
