#pragma once

#include <optional>
#include <string>

#include <hutch/frontends/http/message.hpp>
#include <hutch/frontends/mcp/message.hpp>

// What MCP's HTTP transport requires of a request's headers, and of a refusal's status.
namespace hutch::mcp {

/// The revision that the headers name, or else `assumed_revision`. Hutch may not speak it.
std::string revision_in(const http::Request& request);

/// The reply for a packet that is refused with an HTTP error: one that is no JSON-RPC, breaks the
/// rules of its revision, or contradicts its headers. Other faults are answered with status 200.
std::optional<http::Response> refusal_of(const http::Request& request, const Packet& packet);

}  // namespace hutch::mcp
