#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <hutch/embed/tools/tools.hpp>
#include <hutch/frontends/mcp/message.hpp>

// What a server sends, each as one line of JSON without a line end.
namespace hutch::mcp {

/// An empty `id` is sent as null.
std::string fault_reply(std::string_view id, const Fault& fault);

std::string empty_reply(std::string_view id);
std::string initialize_reply(std::string_view id, std::string_view revision,
                             const std::string& instructions);
std::string tools_reply(std::string_view id, const std::vector<Tool>& tools);

/// A failure is a result too, which the model gets to read.
std::string call_reply(std::string_view id, const Result<ToolResult>& result);

std::string progress_notification(std::string_view token, const ToolProgress& progress);

}  // namespace hutch::mcp
