#pragma once

#include <memory>

#include <hutch/platform/channel.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/reactor.hpp>

namespace hutch {

/// A channel over a connected stream socket, blocking or not. Calls are done on the reactor's
/// thread, or at once if they are refused. Dropping the last pointer closes it.
Result<std::shared_ptr<Channel>> fd_channel(Reactor& reactor, Fd socket);

}  // namespace hutch
