#pragma once

#include <memory>
#include <stop_token>

#include <hutch/providers/parts/screen/program.hpp>
#include <hutch/providers/parts/screen/turns.hpp>
#include <hutch/providers/parts/screen/x11.hpp>

namespace hutch::x11 {

/// Where the server keeps its pixels. It is in memory, so checkpoints and disk limits miss it.
inline constexpr const char* frame_buffer = "/dev/shm/Xvfb_screen0";

/// One sandbox's Xvfb. Thread-safe.
class Server {
 public:
  explicit Server(Site site) : site_(std::move(site)) {}

  /// A new connection to it. It is started first, if it has not been or has died.
  Result<Fd> connect(const std::stop_token& stop);

 private:
  Result<void> restart(const std::stop_token& stop);
  Result<Fd> dial(const std::stop_token& stop) const;

  const Site site_;
  Turns turns_;
  std::unique_ptr<Program> xvfb_;
};

}  // namespace hutch::x11
