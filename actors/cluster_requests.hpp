#pragma once

#include <cstdint>
#include <memory>

#include <hutch/messages/requests.hpp>
#include <hutch/platform/channel.hpp>
#include <hutch/storage/state_directory.hpp>

namespace hutch {

/// All of a stopped sandbox that goes with it to another node.
struct SessionTransfer {
  SessionRecord record{};
  EnvOverlay overlay{};
  /// What the provider's `save` wrote. Null if no environment has been made.
  std::shared_ptr<ScratchDirectory> tree{};
};

/// What the supervisor asks of a sandbox for a cluster. `LocalSessions` says what each does.
namespace sandbox_control {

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

}  // namespace sandbox_control
}  // namespace hutch
