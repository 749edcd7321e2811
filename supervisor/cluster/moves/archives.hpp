#pragma once

#include <cstddef>
#include <map>
#include <stop_token>

#include <hutch/storage/archive/byte_source.hpp>
#include <hutch/storage/checkpoint_backend.hpp>
#include <hutch/supervisor/cluster/moves/peer_calls.hpp>

// A node sends a tree of files by packing it into an archive, which the other node then fetches a
// chunk at a time. The archive is named by a label: a record with its id and its size.

namespace hutch::cluster {

/// The most archives that a node packs and keeps at once, which leaves its pool threads to read.
inline constexpr std::size_t max_archives = 24;

/// The archives that this node has for others. It lives in the node's actor.
class OutgoingArchives {
 public:
  /// Gives the tree to pack, on a pool thread, and keeps it in place while the result lives.
  using Source = std::function<Result<CheckpointBackend::Held>()>;

  /// Writes an archive to an empty file, on a pool thread.
  using Write = std::function<Result<void>(int file, const std::stop_token& stop)>;

  explicit OutgoingArchives(NodeContext& context);
  OutgoingArchives(const OutgoingArchives&) = delete;
  OutgoingArchives& operator=(const OutgoingArchives&) = delete;
  ~OutgoingArchives() { ending_.request_stop(); }

  /// Threads for what other nodes wait for. No job on them waits for another node, so two nodes
  /// cannot use up their threads waiting for each other.
  WorkerPool& pool() const { return pool_; }

  /// Packs a tree for `peer`, and gives the label by which that fetches it.
  void pack(const std::string& peer, Source source, Done<Record> done);

  /// The same for an archive of any kind.
  void offer(const std::string& peer, Write fill, Done<Record> done);

  void read(const Record& call, Done<std::string> done);

  /// Takes a label, or a call that holds its "archive". One that is gone is no error.
  void close(const Record& label);
  void close_all_for(const std::string& peer);

 private:
  struct Packed;

  struct StoredArchive {
    std::string peer{};
    std::shared_ptr<Packed> packed{};
    Alarm abandoned{};
  };

  void keep(const std::string& id, StoredArchive& archive);
  void discard(const std::string& id);

  NodeContext& context_;
  WorkerPool& pool_;
  std::stop_source ending_;
  std::size_t packing_ = 0;
  std::map<std::string, StoredArchive> archives_;
};

/// The bytes of the archive that `label` names, which `peer` closes when the result is dropped. It
/// blocks, and `client` and `peer` must outlive it.
storage::ByteSource download(const BlockingNodeClient& client, const Peer& peer,
                             const Record& label);

/// An archive's tree, in a scratch directory of this node's.
struct Unpacked {
  CheckpointInfo info{};
  std::shared_ptr<ScratchDirectory> tree{};
};

/// Fetches the archive that `label` names, unpacks it and has `peer` close it. It blocks.
/// Files whose owners this node cannot keep are refused.
Result<Unpacked> fetch_archive(const BlockingNodeClient& client, const Peer& peer,
                               const Record& label, StateDirectory& state);

}  // namespace hutch::cluster
