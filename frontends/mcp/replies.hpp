#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <hutch/embed/tools/tools.hpp>
#include <hutch/frontends/mcp/message.hpp>

// What a server sends, each as one line of JSON without a line end.
namespace hutch::mcp {

/// An empty `id` is left out. JSON-RPC would send null, which MCP forbids.
std::string fault_reply(std::string_view id, const Fault& fault);

// Each of these has the form that the request's revision asks for.

std::string empty_reply(const Message& request);

/// Answers `initialize` or `server/discover`.
std::string introduction_reply(const Message& request, const std::string& instructions);

std::string tools_reply(const Message& request, const std::vector<Tool>& tools);

/// A failure is a result too, which the model gets to read.
std::string call_reply(std::string_view id, bool stateless, const Result<ToolResult>& result);

/// Acknowledges a `subscriptions/listen`, and agrees to none of the notifications it asks for.
std::string subscription_notification(const Message& request);

/// Ends that subscription.
std::string subscription_reply(const Message& request);

std::string progress_notification(std::string_view token, const ToolProgress& progress);

}  // namespace hutch::mcp
