#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <hutch/supervisor/cluster/peers/connection.hpp>
#include <hutch/supervisor/cluster/peers/network_thread.hpp>
#include <hutch/supervisor/cluster/peers/peers.hpp>

namespace hutch::cluster {

inline constexpr Duration heartbeat_interval{500};
/// A peer that misses this many heartbeats is gone. They are counted rather than timed, so that a
/// node that was itself held up does not blame its peers.
inline constexpr int max_missed_heartbeats = 7;
/// The most requests to one peer that wait for their replies.
inline constexpr std::size_t max_open_requests = 65536;

class PeerLink;
class Incoming;

/// What links need of their owner.
class LinkOwner {
 public:
  virtual ~LinkOwner() = default;

  /// Lets go of a link that has ended, once the present call has returned.
  virtual void retire(PeerLink& link) = 0;
  /// Ends any other link from the same peer.
  virtual void introduce(const Incoming& link) = 0;
  /// Ends the incoming links if this process was held up for so long that their peers gave up.
  virtual void check_for_pause() = 0;
  virtual void warn(const std::string& message) = 0;
};

struct LinkContext {
  caf::actor_system& system;
  const PeersOptions& options;
  const std::shared_ptr<NetworkThread>& thread;
  LinkOwner& owner;
};

/// The requests and replies on one connection, which carries requests one way only. It lives on the
/// network's thread.
class PeerLink : public std::enable_shared_from_this<PeerLink> {
 public:
  explicit PeerLink(LinkContext context);
  PeerLink(const PeerLink&) = delete;
  PeerLink& operator=(const PeerLink&) = delete;
  virtual ~PeerLink() = default;

  void connect(std::shared_ptr<TlsStream> stream, const Greeting* greeting = nullptr);

  /// Is called every `heartbeat_interval`.
  void beat();

  /// `reason` is a clause about the peer. Only the first call counts.
  void end(const std::string& reason, Errc code = Errc::node_unavailable);

  bool has_ended() const { return ended_; }

  /// Closes the connection of a link that has ended.
  void disconnect() { connection_.reset(); }

 protected:
  const LinkContext& context() const { return context_; }
  Result<void> send(Parcel parcel) { return framer_.send(std::move(parcel)); }

 private:
  virtual void on_open(const Greeting& greeting) = 0;
  virtual void on_parcel(Parcel parcel) = 0;
  virtual void on_other(caf::mailbox_element_ptr element) = 0;
  virtual void on_end(const std::string& reason, Errc code) = 0;
  virtual bool owes_heartbeats() const = 0;

  void receive(Frame frame);

  LinkContext context_;
  Framer framer_;
  std::optional<Connection> connection_;
  int missed_ = 0;
  bool ended_ = false;
};

/// This process's requests to one peer.
class Outgoing final : public PeerLink {
 public:
  Outgoing(LinkContext context, Peer peer) : PeerLink(context), peer_(std::move(peer)) {}

  void ask(const std::string& order, std::string request, PeerReply reply);

 private:
  void on_open(const Greeting& greeting) override;
  void on_parcel(Parcel parcel) override;
  void on_other(caf::mailbox_element_ptr element) override;
  void on_end(const std::string& reason, Errc code) override;
  bool owes_heartbeats() const override { return true; }

  void transmit(Parcel request);
  void settle(std::uint64_t number, Result<caf::message> reply);

  Peer peer_;
  bool open_ = false;
  std::uint64_t last_number_ = 0;
  std::map<std::uint64_t, PeerReply> replies_;
  /// Requests that wait for the connection.
  std::vector<Parcel> held_;
};

/// One peer's requests to this process, or one application's.
class Incoming final : public PeerLink {
 public:
  Incoming(LinkContext context, std::string host, SupervisorActor supervisor)
      : PeerLink(context), host_(std::move(host)), supervisor_(std::move(supervisor)) {}

  /// The id of the node at the other end, or empty if that is an application.
  const std::string& peer() const { return peer_; }

 private:
  class PendingReply;

  void on_open(const Greeting& /*greeting*/) override { open_ = true; }
  void on_parcel(Parcel parcel) override;
  void on_other(caf::mailbox_element_ptr element) override;
  void on_end(const std::string& reason, Errc code) override;
  bool owes_heartbeats() const override { return !open_ || !peer_.empty(); }

  void welcome(Parcel hello);
  void serve(const Parcel& request);
  void answer(Parcel reply);

  std::string host_;
  SupervisorActor supervisor_;
  std::string peer_;
  bool open_ = false;
};

}  // namespace hutch::cluster
