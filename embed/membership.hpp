#pragma once

#include <memory>

#include <hutch/embed/link.hpp>
#include <hutch/supervisor/supervisor.hpp>

namespace hutch::detail {

/// What a runtime asks of its `Cluster`, whose code a program links only if it makes one.
class Membership {
 public:
  virtual ~Membership() = default;

  /// The runtime calls this before it makes the actor system.
  virtual void configure(caf::actor_system_config& config) = 0;

  /// Takes the place of `spawn_supervisor`.
  virtual Result<Supervision> join(caf::actor_system& system, SupervisorOptions options,
                                   std::shared_ptr<RuntimeLink> link) = 0;
};

}  // namespace hutch::detail
