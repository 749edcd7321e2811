#pragma once

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include <hutch/platform/posix/fd.hpp>

namespace hutch {

/// Switches on the loopback device of a new network namespace, or sets errno.
inline bool raise_loopback_device() {
  const Fd socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  ifreq device{};
  std::strcpy(device.ifr_name, "lo");
  device.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  return socket && ::ioctl(socket.get(), SIOCSIFFLAGS, &device) == 0;
}

}  // namespace hutch
