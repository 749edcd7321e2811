#pragma once

#include <functional>
#include <optional>

#include <hutch/supervisor/cluster/moves/offer.hpp>
#include <hutch/supervisor/cluster/moves/parcels.hpp>
#include <hutch/supervisor/local_sessions.hpp>

namespace hutch::cluster {

/// One try at moving one of this node's sessions to another. Whatever fails, and whenever either
/// node dies, the files are whole on the node that etcd names, and are deleted here only once the
/// target has said that it has them.
class Departure : public std::enable_shared_from_this<Departure> {
 public:
  struct Outcome {
    /// Whether the target has it now.
    bool moved = false;
    /// Why it is still here. If it is neither here nor moved, it was destroyed or taken over.
    std::optional<Error> obstacle{};
    /// Whether that lay with the target, so that another may do.
    bool is_targets_fault = false;
  };

  struct Plan {
    NodeContext& context;
    Ownership& ownership;
    Parcels& parcels;
    Peer target{};
    std::string session{};
    std::string uid{};
    std::function<void(Outcome)> done{};
  };

  explicit Departure(Plan plan) : plan_(std::move(plan)), local_sessions_(plan_.context.local) {}

  void start();

 private:
  /// A callback for any thread that goes on with `step`, or backs out if it is given an error.
  template <class T, class Step>
  Done<T> then(Step step);

  void hold_requests();
  void hold_sandbox(Deadline grace);
  void pack(SessionTransfer transfer);
  void read_entry();
  void make_offer(const SessionEntry& entry);
  void withdraw_offer(const SessionEntry& entry);
  void back_out(Error reason);
  void settle();
  void clear_up(bool is_here);
  void finish(bool is_here);

  Plan plan_;
  LocalSessions local_sessions_;
  std::function<void()> leave_;
  Offer offer_;
  Outcome outcome_;
  bool sandbox_held_ = false;
  Alarm retry_;
};

}  // namespace hutch::cluster
