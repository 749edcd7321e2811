#pragma once

#include <chrono>
#include <memory>
#include <string>

#include <hutch/platform/posix/reactor.hpp>
#include <hutch/providers/e2b/control_plane.hpp>

namespace hutch::e2b_client {

/// Puts off a sandbox's expiry on the server for as long as it lives.
class Lease : public std::enable_shared_from_this<Lease> {
 public:
  static std::shared_ptr<Lease> keep(Services& services, ControlPlane plane, std::string id,
                                     std::chrono::seconds length);

  Lease(Services& services, ControlPlane plane, std::string id, std::chrono::seconds length)
      : services_(services), plane_(std::move(plane)), id_(std::move(id)), length_(length) {}

 private:
  void schedule();
  void renew();

  Services& services_;
  ControlPlane plane_;
  std::string id_;
  std::chrono::seconds length_;
  Reactor::Timer timer_;
};

}  // namespace hutch::e2b_client
