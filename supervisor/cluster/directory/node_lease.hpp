#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include <hutch/supervisor/cluster/directory/directory.hpp>
#include <hutch/supervisor/cluster/directory/gateway.hpp>
#include <hutch/supervisor/cluster/directory/layout.hpp>

namespace hutch::cluster {

/// Keeps one node alive in etcd, and its load published. Only the reactor's thread uses it.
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
  /// A lease that etcd has granted, and that the node's `alive` key is not yet attached to.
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

  void warn_once(const std::string& message);
  void log(LogLevel level, std::string_view message) const;

  Reactor& reactor_;
  etcd::Gateway& gateway_;
  const DirectoryOptions& options_;
  NodeRecord self_;
  layout::Holder holder_;
  std::function<void(Renewal)> on_renewal_;

  /// The id of the lease in etcd, or zero while the node has none.
  std::int64_t lease_ = 0;
  Renewal renewal_;
  std::size_t unanswered_ = 0;
  Reactor::Timer next_renewal_;
  bool left_ = false;
  bool warned_ = false;

  /// The load that etcd has. It is unknown after a write that got no answer.
  std::optional<NodeLoad> published_;
  bool publishing_ = false;
  Duration report_interval_{100};
  Reactor::Timer next_report_;
};

}  // namespace hutch::cluster
