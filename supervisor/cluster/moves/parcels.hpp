#pragma once

#include <cstddef>
#include <map>
#include <stop_token>

#include <hutch/storage/checkpoint_backend.hpp>
#include <hutch/supervisor/cluster/moves/calls.hpp>

// A parcel is a tree that one node has packed for another, which fetches it a chunk at a time.

namespace hutch::cluster {

/// The most parcels that a node packs and keeps at once, which leaves its pool threads to read.
inline constexpr std::size_t max_parcels = 24;

/// The parcels that this node has for others. It lives in the node's actor.
class Parcels {
 public:
  /// Gives the tree to pack, on a pool thread, and keeps it in place while the result lives.
  using Source = std::function<Result<CheckpointBackend::Held>()>;

  explicit Parcels(NodeContext& context);
  Parcels(const Parcels&) = delete;
  Parcels& operator=(const Parcels&) = delete;
  ~Parcels() { ending_.request_stop(); }

  /// Threads for what other nodes wait for. No job on them waits for another node, so two nodes
  /// cannot use up their threads waiting for each other.
  WorkerPool& pool() const { return pool_; }

  /// Packs a tree for `peer`, and gives the label by which that fetches it.
  void pack(const std::string& peer, Source source, Done<Record> done);

  void read(const Record& call, Done<std::string> done);

  /// Takes a label, or a call that holds its "parcel". One that is gone is no error.
  void close(const Record& label);
  void close_all_for(const std::string& peer);

 private:
  struct Packed;

  struct StoredArchive {
    std::string peer{};
    std::shared_ptr<Packed> packed{};
    Alarm abandoned{};
  };

  void keep(const std::string& id, StoredArchive& parcel);
  void discard(const std::string& id);

  NodeContext& context_;
  WorkerPool& pool_;
  std::stop_source ending_;
  std::size_t packing_ = 0;
  std::map<std::string, StoredArchive> parcels_;
};

/// A parcel's tree, in a scratch directory of this node's.
struct Unpacked {
  CheckpointInfo info{};
  std::shared_ptr<ScratchDirectory> tree{};
};

/// Fetches the parcel that `label` names, unpacks it and has `peer` close it. It blocks.
Result<Unpacked> fetch_parcel(const BlockingNodeClient& client, const Peer& peer,
                              const Record& label, StateDirectory& state);

}  // namespace hutch::cluster
