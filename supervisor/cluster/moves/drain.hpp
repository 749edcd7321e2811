#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <hutch/supervisor/cluster/moves/departure.hpp>

namespace hutch::cluster {

/// Moves all of this node's sessions to the others. It lives in the node's actor.
class Drain {
 public:
  Drain(NodeContext& context, Ownership& ownership, Parcels& parcels)
      : context_(context), ownership_(ownership), parcels_(parcels) {}

  /// Starts, or joins the run under way. It fails, once all else is moved, if any session stays.
  void run(Done<std::size_t> moved);

 private:
  struct Leaver {
    std::string session{};
    std::string uid{};
    /// The targets that have failed to take it, and the last one's reason.
    std::set<std::string> tried{};
    std::optional<Error> obstacle{};
  };

  struct Run {
    std::vector<Done<std::size_t>> callers{};
    std::deque<Leaver> waiting{};
    std::size_t leaving = 0;
    /// Where the listing of this node's sessions goes on, and whether it has found any this time.
    std::string next_page{};
    bool found_any = false;
    /// The uids that have had their turn and were not moved.
    std::set<std::string> passed_over{};
    /// Each target's sessions, counting those sent to it.
    std::map<std::string, std::uint64_t> loads{};
    /// The targets that have not answered, and how that showed.
    std::map<std::string, Error> silent{};
    std::size_t moved = 0;
    std::size_t stayed = 0;
    /// Why the first few stayed.
    std::vector<Error> reasons{};
    /// For the wait until the node hears of its own mark.
    Deadline patience{};
    Alarm poll{};
  };

  void mark(const NodeTable& nodes);
  void await_mark();
  void read_page();
  void advance();
  Result<Peer> choose_target(const Leaver& leaver);
  void on_departure(Leaver leaver, const Peer& target, Departure::Outcome outcome);
  void keep(const Leaver& leaver, const Error& reason);
  Result<std::size_t> verdict() const;
  void finish(const Result<std::size_t>& result);

  NodeContext& context_;
  Ownership& ownership_;
  Parcels& parcels_;
  Run run_;
};

}  // namespace hutch::cluster
