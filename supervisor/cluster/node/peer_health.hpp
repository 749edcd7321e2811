#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <unordered_map>

#include <hutch/supervisor/cluster/node/envelope.hpp>
#include <hutch/supervisor/cluster/node/node_context.hpp>
#include <hutch/supervisor/cluster/node/rules.hpp>

namespace hutch::cluster {

/// Sends envelopes to any node, this one included, and tracks which nodes answer and how busy each
/// is.
class PeerHealth {
 public:
  /// `serve_here` takes what is addressed to this node.
  PeerHealth(NodeContext& node, std::function<void(Envelope, Answer)> serve_here)
      : node_(node), serve_here_(std::move(serve_here)) {}

  /// `answer` is called in the actor's turn, perhaps at once.
  void ask(const std::string& node, Envelope envelope, Answer answer);

  /// Whether the node failed to serve the last request, and has answered no probe since.
  bool is_suspect(const std::string& node) const { return suspects_.contains(node); }

  /// Whether it is likely to answer, if only to say that a session has moved.
  bool may_answer(const std::string& node) const;

  /// Whether it is worth a request that cannot be repeated. One that is draining may have been shut
  /// down since, with its sessions well elsewhere.
  bool is_trusted(const std::string& node) const;

  /// The node to offer a session to, or an empty string.
  std::string choose(const std::set<std::string>& excluded);

  /// Takes back a choice that brought the node no session. Otherwise clients that keep asking for
  /// a waiting session would make nodes look busy.
  void retract(const std::string& node);

 private:
  /// A node's last published load, and how many sessions were sent to it since.
  struct Placements {
    std::uint64_t published = 0;
    std::uint64_t since = 0;
  };

  void note(const std::string& node, const Result<caf::message>& reply);
  void probe();

  NodeContext& node_;
  std::function<void(Envelope, Answer)> serve_here_;
  std::unordered_map<std::string, Placements> placements_;
  std::set<std::string> suspects_;
  std::set<std::string> probed_;
  Alarm next_probe_;
};

}  // namespace hutch::cluster
