#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include <hutch/supervisor/cluster/directory/directory.hpp>
#include <hutch/supervisor/cluster/directory/gateway.hpp>

namespace hutch::cluster {

/// The table of nodes, and a watch that keeps it current. But for `table`, for the reactor's
/// thread.
class NodeWatch {
 public:
  NodeWatch(Reactor& reactor, etcd::Gateway& gateway) : reactor_(reactor), gateway_(gateway) {}

  void start(std::function<void(const NodeTable&)> on_change, const Done<void>& done);
  NodeTable table() const;

  void read(const Done<NodeTable>& done);
  void set_draining(const std::string& node, bool draining, const Done<void>& done);
  void forget(const std::string& node, const Done<std::size_t>& done);

  /// Removes the nodes that are dead and own nothing, which would otherwise pile up.
  void forget_the_departed();

 private:
  void load(const Done<void>& done);
  void listen();
  Result<void> take(std::string_view bytes);
  void start_over();
  void publish();

  Reactor& reactor_;
  etcd::Gateway& gateway_;
  std::function<void(const NodeTable&)> on_change_;
  std::map<std::string, NodeEntry> nodes_;
  std::shared_ptr<http_client::Call> stream_;
  std::string partial_line_;
  Reactor::Timer pause_;

  mutable std::mutex mutex_;
  NodeTable table_ = std::make_shared<std::vector<NodeEntry>>();
};

}  // namespace hutch::cluster
