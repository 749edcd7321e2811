#pragma once

#include <cstdint>
#include <optional>

#include <hutch/supervisor/cluster/moves/calls.hpp>

namespace hutch::cluster {

/// A session that its owner has stopped, and asks another node to take.
struct Offer {
  Peer source{};
  SessionRecord record{};
  EnvOverlay overlay{};
  /// Of the session's entry, and of the source. The offer stands only for as long as both do, since
  /// a source that withdraws it or restarts goes on to change the files.
  std::int64_t revision = 0;
  std::int64_t incarnation = 0;
  /// The label of the parcel with its files, if it has any.
  std::optional<Record> files{};
};

Record to_call(const Offer& offer);
Result<Offer> offer_in(const Record& call);

}  // namespace hutch::cluster
