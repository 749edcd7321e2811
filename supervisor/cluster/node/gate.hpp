#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <unordered_map>

#include <hutch/supervisor/cluster/node/peer_streams.hpp>
#include <hutch/supervisor/cluster/node/session_claimer.hpp>

namespace hutch::cluster {

/// The most requests that can wait for one sandbox to be found, built or moved.
inline constexpr std::size_t max_parked_requests = 4096;

/// The one way to this node's sandboxes, for its own callers as for its peers. It checks the uid,
/// the epoch and the node's deadline, before a request and again before its reply.
class Gate {
 public:
  Gate(OwnerContext& context, SessionClaimer& claimer);

  /// `moved_away()` means that the request has not been begun.
  void pass(const std::string& peer, Envelope envelope, Answer answer);

  /// A caller's node has heard that the sandbox lost its files.
  void on_loss_reported(const Envelope& envelope);

  /// As `Ownership::hold`, which `reopen` ends.
  void hold(const OwnedSessionPtr& owned, Duration grace, Done<void> done);
  void reopen(const OwnedSessionPtr& owned);

  void on_dropped(const OwnedSession& owned);

  /// Fails the requests of the peers that `is_meant` picks, and frees what they have.
  void cut_off(const PeerFilter& is_meant, const Error& reason);

 private:
  struct Call {
    std::string peer{};
    /// Null once the caller has been given an error by `cut_off`.
    Answer answer{};
    /// Empty once it has been sent.
    caf::message request{};
    Trace trace{};
  };

  /// The traffic of one sandbox, while it has any or a peer has yet to hear that its stream was
  /// closed.
  struct SandboxTraffic {
    OwnedSessionPtr owned{};
    std::deque<Call> parked{};
    std::map<std::uint64_t, Call> under_way{};
    PeerStreams streams{};
    bool loading = false;
    /// Set while a hold waits for the work under way.
    Done<void> on_quiet{};
    Alarm grace{};
  };

  /// Null unless this node has the envelope's sandbox at its epoch.
  OwnedSessionPtr addressee(const Envelope& envelope) const;
  SandboxTraffic& traffic_of(const OwnedSessionPtr& owned);
  void advance(const std::string& uid);
  void on_loaded(const OwnedSessionPtr& owned, const Result<void>& loaded);
  void send(SandboxTraffic& traffic, Call call);
  void on_reply(const std::string& uid, std::uint64_t id, Result<caf::message> reply);
  caf::message stamp(const OwnedSession& owned, caf::message reply) const;

  OwnerContext& context_;
  SessionClaimer& claimer_;
  std::unordered_map<std::string, SandboxTraffic> traffic_;
  /// Calls' ids serve as tickets too, so they begin at random.
  std::uint64_t last_id_;
};

}  // namespace hutch::cluster
