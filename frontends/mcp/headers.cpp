#include <fmt/core.h>

#include <hutch/frontends/mcp/headers.hpp>
#include <hutch/frontends/mcp/replies.hpp>
#include <hutch/platform/text/base64.hpp>

namespace hutch::mcp {
namespace {

constexpr std::string_view revision_header = "MCP-Protocol-Version";

/// A name that a header cannot carry is sent as `=?base64?...?=`.
std::optional<std::string> decoded_name(std::optional<std::string_view> value) {
  constexpr std::string_view prefix = "=?base64?";
  constexpr std::string_view suffix = "?=";
  if (!value) {
    return std::nullopt;
  }
  const auto marks = prefix.size() + suffix.size();
  if (value->size() >= marks && value->starts_with(prefix) && value->ends_with(suffix)) {
    return from_base64(value->substr(prefix.size(), value->size() - marks));
  }
  return std::string{*value};
}

// A gateway may decide by the headers what Hutch then does by the body, so the two must agree.
std::optional<Fault> find_mismatch(const http::Request& request, const Envelope& envelope) {
  const auto mismatch = [](std::string_view header, std::string_view field) {
    return Fault{Code::header_mismatch,
                 fmt::format("The header {} must be there and match the body's {}", header, field)};
  };
  const auto revision = request.header(revision_header);
  if (!envelope.revision.empty() && (revision || envelope.stateless) &&
      revision != envelope.revision) {
    return mismatch(revision_header, "protocol version");
  }
  if (envelope.revision != stateless_revision) {
    return std::nullopt;
  }
  if (request.header("Mcp-Method") != envelope.method) {
    return mismatch("Mcp-Method", "method");
  }
  if (envelope.tool && decoded_name(request.header("Mcp-Name")) != envelope.tool) {
    return mismatch("Mcp-Name", "params.name");
  }
  return std::nullopt;
}

int status_for(const Fault& fault, const Envelope& envelope) {
  switch (fault.code) {
    case Code::method_not_found:
      return envelope.stateless ? 404 : 200;
    case Code::invalid_params:
      return envelope.incomplete ? 400 : 200;
    default:
      return 400;
  }
}

}  // namespace

std::string revision_in(const http::Request& request) {
  return std::string{request.header(revision_header).value_or(assumed_revision)};
}

std::optional<http::Response> refusal_of(const http::Request& request, const Packet& packet) {
  if (packet.is_batch) {
    return std::nullopt;
  }
  const auto& message = packet.messages.front();
  const auto mismatch = find_mismatch(request, message.envelope);
  const auto& fault = mismatch ? mismatch : message.fault;
  if (!fault || status_for(*fault, message.envelope) == 200) {
    return std::nullopt;
  }
  return http::json_response(status_for(*fault, message.envelope), fault_reply(message.id, *fault));
}

}  // namespace hutch::mcp
