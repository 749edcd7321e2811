#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include <hutch/providers/e2b/control_plane.hpp>

namespace hutch::e2b_client {

/// A client of envd, E2B's agent in one sandbox, from a start to the next stop. Thread-safe.
/// Nothing is retried here, since a command must not run twice.
class Envd : public std::enable_shared_from_this<Envd> {
 public:
  Envd(Services& services, SandboxAddress address, std::function<void(std::string)> report_lost);

  Services& services() const { return services_; }

  /// A request for `target`, with the sandbox's credentials.
  http_client::Request request(std::string method, const std::string& target) const;

  /// A call of a method such as "/process.Process/Start" that answers with a stream. It acts as
  /// `user`, unless that is empty.
  http_client::Request stream_request(const std::string& method, std::string_view json,
                                      const std::string& user) const;

  Result<std::shared_ptr<http_client::Call>> open(http_client::Request request) const;

  /// Blocks for a whole reply, which is an error unless its status is a success.
  Result<std::string> fetch(http_client::Request request, const std::stop_token& stop);

  /// Calls a unary method, as `user` unless that is empty, and blocks.
  Result<JsonReader> call(const std::string& method, const Result<std::string>& json,
                          const std::stop_token& stop, const std::string& user = {});

  /// Calls a unary method. `done` runs on the reactor.
  void send(const std::string& method, std::string json, Done<void> done);

  /// The error for a failed reply. One that says the sandbox is gone also calls `report_lost`.
  Error refusal(const http_client::Reply& reply);

  /// Tells the runtime, once, that the sandbox went away by itself.
  void report_lost(const std::string& reason);

  /// A paused sandbox takes no calls, so the kills that come meanwhile are kept for `resumed`.
  void pausing();
  bool defer_kill(RemotePid pid);
  Result<void> resumed(const std::stop_token& stop);

  /// Grows whenever a pause begins or ends.
  std::uint64_t pause_count();

  /// Runs `task` on the reactor as soon as the sandbox is not paused, or has been closed.
  void when_awake(std::function<void()> task);

  /// After `closing`, the sandbox's disappearance is not reported as a loss. `close` ends the
  /// commands under way.
  void closing() { lost_or_closing_ = true; }
  void close();
  std::stop_token closed() const { return closed_.get_token(); }

 private:
  http_client::Request unary_request(const std::string& method, std::string json) const;
  void wake_sleepers();

  Services& services_;
  const http_client::Client& client_;
  SandboxAddress address_;
  std::function<void(std::string)> report_lost_;
  std::atomic<bool> lost_or_closing_ = false;
  std::stop_source closed_;
  std::mutex mutex_;
  bool paused_ = false;
  std::uint64_t pause_count_ = 0;
  std::vector<RemotePid> deferred_kills_;
  std::vector<std::function<void()>> sleepers_;
};

/// Refuses `USER:GROUP`, since envd takes only a user.
Result<void> check_no_group(const std::string& user);

/// The most that is read of a reply that only says what went wrong.
inline constexpr std::size_t max_refusal_bytes = std::size_t{1} << 20;

}  // namespace hutch::e2b_client
