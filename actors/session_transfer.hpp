#pragma once

#include <memory>

#include <hutch/messages/requests.hpp>
#include <hutch/storage/state_directory.hpp>

namespace hutch {

/// All of a stopped sandbox that goes with it to another node.
struct SessionTransfer {
  SessionRecord record{};
  EnvOverlay overlay{};
  /// What the provider's `save` wrote. Null if no environment has been made.
  std::shared_ptr<ScratchDirectory> tree{};
};

}  // namespace hutch
