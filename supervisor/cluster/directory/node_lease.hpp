#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include <hutch/supervisor/cluster/directory/directory.hpp>
#include <hutch/supervisor/cluster/directory/gateway.hpp>
#include <hutch/supervisor/cluster/directory/layout.hpp>

namespace hutch::cluster {

/// Keeps one node alive in etcd, and its load published. For the reactor's thread alone.
class NodeLease {
 public:
  NodeLease(Reactor& reactor, etcd::Gateway& gateway, const DirectoryOptions& options)
      : reactor_(reactor), gateway_(gateway), options_(options) {}

  void join(NodeRecord self, const std::filesystem::path& state_directory,
            std::function<void(Renewal)> on_renewal, const Done<void>& done);
  void leave(const Done<void>& done);

  /// Every node hears every report, so they come less often the more `nodes` there are.
  void report(NodeLoad load, std::size_t nodes);

 private:
  /// A lease that is not yet the node's.
  struct Grant {
    std::int64_t lease = 0;
    std::chrono::nanoseconds asked_at{};
  };

  void acquire(const Done<void>& done);
  void occupy(Grant grant, const etcd::Pair& replaced, const Done<void>& done);
  Result<void> may_replace(const etcd::Pair& occupant) const;
  void begin_term(Grant grant);
  void reacquire();
  void revoke(std::int64_t lease, const Done<void>& done);

  void renew();
  void confirm(std::int64_t raft_term, std::chrono::nanoseconds asked_at);
  bool is_current_answer(std::int64_t lease, const Result<JsonReader>& reply);
  void on_lease_lost();
  void extend(std::chrono::nanoseconds asked_at);
  void publish_load();

  void complain(const std::string& message);
  void log(LogLevel level, std::string_view message) const;

  Reactor& reactor_;
  etcd::Gateway& gateway_;
  const DirectoryOptions& options_;
  NodeRecord self_;
  layout::Holder holder_;
  std::function<void(Renewal)> on_renewal_;

  /// Zero between terms.
  std::int64_t lease_ = 0;
  Renewal renewal_;
  std::size_t unanswered_ = 0;
  Reactor::Timer next_renewal_;
  bool left_ = false;
  bool complained_ = false;

  /// Nothing after a write that may or may not have been applied.
  std::optional<NodeLoad> published_;
  bool publishing_ = false;
  Duration report_interval_{100};
  Reactor::Timer next_report_;
};

}  // namespace hutch::cluster
