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

/// The most recalled loans that are remembered for one sandbox: all that it can have open, twice.
inline constexpr std::size_t max_recalled_loans = 4096;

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

  /// The requests that free all that the meant peers have.
  std::vector<caf::message> close_for_peer(const PeerFilter& is_meant);

  /// Whether the request uses a loan that was recalled, and that its peer has not closed since.
  bool is_recalled(const caf::message& request) const;

  bool empty() const { return streams_.empty(); }
  bool has_recalled() const { return !recalled_.empty(); }

 private:
  enum class Kind : std::uint8_t { subscription, stream };
  using Key = std::pair<StreamId, Kind>;

  struct PeerStream {
    std::string peer{};
    /// The ticket of the command that ends with it, if any.
    std::uint64_t command = 0;
  };

  void forget(const Key& key);
  void note_recalled(const Key& key);

  std::map<Key, PeerStream> streams_;
  std::set<Key> recalled_;
};

}  // namespace hutch::cluster
