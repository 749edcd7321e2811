#pragma once

#include <cstdint>

#include <hutch/actors/session_transfer.hpp>
#include <hutch/platform/channel.hpp>

/// What the supervisor asks of a sandbox for a cluster. `LocalSessions` says what each does.
namespace hutch::sandbox_control {

/// Tells a sandbox that it stays on this node, with this epoch.
struct Confirm {
  using Reply = Ok;
  static constexpr bool local_only = true;
  std::uint64_t epoch = 0;
  bool replaced = false;
  Done<void> done{};
};

/// The node that the caller asked has received the report of lost files.
struct LossReported {
  using Reply = Ok;
  static constexpr bool local_only = true;
};

struct Hold {
  using Reply = Ok;
  static constexpr bool local_only = true;
  Duration grace{};
  Done<SessionTransfer> done{};
};

struct Resume {
  using Reply = Ok;
  static constexpr bool local_only = true;
  Done<void> done{};
};

struct Leave {
  using Reply = Ok;
  static constexpr bool local_only = true;
  bool keep_files = true;
  Done<void> done{};
};

}  // namespace hutch::sandbox_control
