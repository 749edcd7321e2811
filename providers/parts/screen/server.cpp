#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

#include <hutch/providers/parts/screen/server.hpp>

namespace hutch::x11 {
namespace {

constexpr Duration patience = std::chrono::seconds{60};

std::vector<std::string> xvfb_command(ScreenSize screen) {
  return {"Xvfb", display_name, "-screen", "0",
          fmt::format("{}x{}x24", screen.width, screen.height), "-fbdir", "/dev/shm",
          // It prints there once it is ready, and then makes no lock file to outlive a stop.
          "-displayfd", "1",
          // That leaves the abstract socket, which belongs to the sandbox's network.
          "-nolisten", "tcp", "-nolisten", "unix",
          // No reset when the last program leaves, and no key repeats while xdotool is held up.
          "-noreset", "-r",
          // No screen saver, whose timer would keep the sandbox from being idle.
          "-s", "0"};
}

}  // namespace

Result<Fd> Server::connect(const std::stop_token& stop) {
  return turns_.take(stop, [&]() -> Result<Fd> {
    // A dead server refuses connections before its end is reported.
    if (xvfb_ && !xvfb_->ended()) {
      if (auto socket = dial(stop); socket || socket.error().code != Errc::not_found) {
        return socket;
      }
    }
    HUTCH_TRY(restart(stop));
    return dial(stop);
  });
}

Result<void> Server::restart(const std::stop_token& stop) {
  if (xvfb_) {
    HUTCH_TRY(xvfb_->end(patience, stop));
  }
  HUTCH_LET(started, Program::start(*site_.commands, xvfb_command(site_.screen)));
  xvfb_ = std::move(started);
  auto ready = xvfb_->await_output(patience, stop);
  if (!ready) {
    // The next call must not find it half started.
    (void)xvfb_->end(std::chrono::seconds{2}, {});
  }
  return ready;
}

Result<Fd> Server::dial(const std::stop_token& stop) const {
  constexpr std::string_view name = "/tmp/.X11-unix/X0";
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  name.copy(&address.sun_path[1], name.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  HUTCH_LET(socket, site_.open_socket(AF_UNIX, stop));
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0) {
    return std::move(socket);
  }
  return errno == ECONNREFUSED ? fail(Errc::not_found, "The X server does not listen")
                               : system_failure(errno, "Cannot reach the X server");
}

}  // namespace hutch::x11
