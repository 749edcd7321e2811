#pragma once

#include <hutch/frontends/http/context.hpp>
#include <hutch/frontends/http/router.hpp>

namespace hutch::mcp {

/// Streamable HTTP at `/mcp/NAME`, behind the key. It keeps nothing between requests, so any node
/// of a cluster can serve any of them. A call that is quiet for `keep_alive` becomes an event
/// stream, with a comment as often.
http::Site site(const http::Context& context, Duration keep_alive);

}  // namespace hutch::mcp
