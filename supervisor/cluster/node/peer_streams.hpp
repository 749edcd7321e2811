#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <hutch/supervisor/cluster/node/envelope.hpp>

namespace hutch::cluster {

/// How many streams closed on a peer's behalf are remembered per sandbox: twice as many as can be
/// open.
inline constexpr std::size_t max_closed_streams = 4096;

/// Picks peers by their ids.
using PeerFilter = std::function<bool(const std::string&)>;

/// What a request may leave behind in a sandbox, should its sender vanish.
struct Trace {
  /// What cancels the request.
  std::uint64_t ticket = 0;
  /// Whether it begins a command that nobody but its sender can reach.
  bool attached = false;
  /// The subscription that it reads.
  StreamId reads = 0;
};

/// Gives a ticket to an attached command that has none.
Trace trace(caf::message& request, std::uint64_t spare_ticket);

/// Whether the request belongs to work that has begun: a process, a subscription or a stream.
bool continues_work(const caf::message& request);

/// The subscriptions and streams that are open in one sandbox, and who has each. The sandbox's own
/// bounds hold them in check.
class PeerStreams {
 public:
  void on_request(const caf::message& request);
  /// `peer` is empty if nobody will hear the reply.
  void on_reply(const std::string& peer, const Trace& request, const caf::message& reply);

  /// Forgets the streams of the peers that `is_meant` picks, and returns the requests that close
  /// them.
  std::vector<caf::message> close_for_peer(const PeerFilter& is_meant);

  /// Whether the request uses a stream that was closed on its peer's behalf, and that the peer has
  /// not closed itself since.
  bool uses_closed(const caf::message& request) const;

  bool empty() const { return streams_.empty(); }
  bool has_closed() const { return !closed_.empty(); }

 private:
  enum class Kind : std::uint8_t { subscription, stream };
  using Key = std::pair<StreamId, Kind>;

  struct PeerStream {
    std::string peer{};
    /// The ticket of the command that ends with it, if any.
    std::uint64_t command = 0;
  };

  void forget(const Key& key);
  void note_closed(const Key& key);

  std::map<Key, PeerStream> streams_;
  std::set<Key> closed_;
};

}  // namespace hutch::cluster
