#pragma once

#include <cstdint>

#include <hutch/providers/parts/network/acceptor.hpp>
#include <hutch/providers/parts/network/ports.hpp>

namespace hutch::net {

/// Joins each accepted connection to a new one from `dial`, until it has been idle that long.
Acceptor::Factory tunnels_to(Dialer dial, std::uint16_t port, Duration idle_time);

}  // namespace hutch::net
