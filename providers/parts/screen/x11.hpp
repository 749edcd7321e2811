#pragma once

#include <memory>

#include <hutch/providers/parts/network/loopback.hpp>
#include <hutch/providers/provider.hpp>

namespace hutch::x11 {

/// What the desktop needs of the sandbox in which its X server runs.
struct DesktopOptions {
  std::shared_ptr<CommandRunner> commands{};
  std::shared_ptr<FileSystem> files{};
  /// It must give AF_UNIX sockets too.
  SocketOpener open_socket{};
  ScreenSize screen{};
};

/// What commands need to find the screen.
Env environment();

/// A desktop of Xvfb and xdotool. Xvfb starts when a call or a program in the sandbox needs it.
Result<std::shared_ptr<Desktop>> open_desktop(Services& services, DesktopOptions options,
                                              const std::stop_token& stop);

}  // namespace hutch::x11
