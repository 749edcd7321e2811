#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include <hutch/providers/docker/wire/bridge.hpp>
#include <hutch/providers/parts/guest/link.hpp>

namespace hutch::docker {

/// Writes a frame to the runtime, from any thread. It waits while the stream is full.
void send_frame(const Frame& frame);

/// Does what the runtime's frames ask, through the guest.
class Server {
 public:
  Server(Reactor& reactor, std::shared_ptr<guest::GuestLink> link)
      : reactor_(reactor), link_(std::move(link)), bridges_(send_frame) {}

  /// Is called on the thread that reads the frames, which some of them block for a moment.
  void take(const Frame& frame);

 private:
  class Job;

  void open_files(std::uint64_t id);

  // On the reactor's thread
  void run(const Frame& frame);
  void control(const Frame& frame);

  Reactor& reactor_;
  std::shared_ptr<guest::GuestLink> link_;
  Bridges bridges_;
  std::map<std::uint64_t, std::shared_ptr<Job>> jobs_;
};

}  // namespace hutch::docker
