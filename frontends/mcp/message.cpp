#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <hutch/embed/tools/definition.hpp>
#include <hutch/embed/tools/text.hpp>
#include <hutch/frontends/mcp/message.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/platform/text/json_shape.hpp>

namespace hutch::mcp {
namespace {

using Json = nlohmann::json;

/// Nesting is limited because copying and printing JSON recurse, and could overflow the stack.
constexpr std::size_t max_depth = 64;
// A parsed value takes some fifty times the bytes that it can be written in.
constexpr std::size_t max_values = 100'000;
constexpr std::size_t max_batch_size = 64;
constexpr std::size_t max_token_bytes = 1024;

constexpr std::string_view revision_key = "io.modelcontextprotocol/protocolVersion";
constexpr std::string_view capabilities_key = "io.modelcontextprotocol/clientCapabilities";

/// Null if there is none.
const Json& member(const Json& object, std::string_view name) {
  static const Json none;
  const auto found = object.find(name);
  return found == object.end() ? none : *found;
}

/// An id or a progress token as JSON text, or nothing if it cannot be one.
std::string token_of(const Json& value) {
  auto text = value.is_string() || value.is_number() ? value.dump() : "";
  return text.size() <= max_token_bytes ? text : "";
}

Message refused(std::string id, Code code, std::string why) {
  return {.id = std::move(id), .fault = Fault{code, std::move(why)}};
}

Packet alone(Message message) {
  Packet packet;
  packet.messages.push_back(std::move(message));
  return packet;
}

Packet refused_unread(const Outline& outline, std::string why) {
  const auto top = Json::parse(outline.text(), nullptr, false);
  return alone(refused(token_of(member(top, "id")), Code::invalid_request, std::move(why)));
}

Message read_initialize(std::string id, const Json& params) {
  const auto* asked = member(params, "protocolVersion").get_ptr<const std::string*>();
  if (asked == nullptr) {
    return refused(std::move(id), Code::invalid_params, "initialize needs a protocolVersion");
  }
  const auto* known = std::ranges::find(revisions, *asked);
  const bool agreed = known != revisions.end() && *known != stateless_revision;
  return {.id = std::move(id),
          .method = Method::initialize,
          .revision = agreed ? *known : handshake_revision};
}

Message read_call(std::string id, const Json& params) {
  const auto* name = member(params, "name").get_ptr<const std::string*>();
  const auto& arguments = member(params, "arguments");
  if (name == nullptr || !(arguments.is_object() || arguments.is_null())) {
    return refused(std::move(id), Code::invalid_params,
                   "tools/call takes a tool's name and an object of arguments");
  }
  if (!tools::exists(*name)) {
    return refused(std::move(id), Code::invalid_params,
                   fmt::format("Unknown tool '{}'. See tools/list", tools::abridged(*name)));
  }
  return {.id = std::move(id),
          .method = Method::call_tool,
          .tool = *name,
          .arguments = arguments.dump(),
          .progress_token = token_of(member(member(params, "_meta"), "progressToken"))};
}

Message read_method(std::string id, const Envelope& envelope, const Json& params) {
  const auto& method = envelope.method;
  if (!params.is_object() && !params.is_null()) {
    return refused(std::move(id), Code::invalid_params, "params must be an object");
  }
  if (method == "tools/call") {
    return read_call(std::move(id), params);
  }
  if (method == "tools/list") {
    return {.id = std::move(id), .method = Method::list_tools};
  }
  if (method == "server/discover") {
    return {.id = std::move(id), .method = Method::discover};
  }
  if (envelope.stateless && method == "subscriptions/listen") {
    return {.id = std::move(id), .method = Method::listen};
  }
  if (!envelope.stateless && method == "initialize") {
    return read_initialize(std::move(id), params);
  }
  if (!envelope.stateless && method == "ping") {
    return {.id = std::move(id), .method = Method::ping};
  }
  return refused(std::move(id), Code::method_not_found,
                 fmt::format("Method not found: {}", tools::abridged(method)));
}

bool is_spoken(std::string_view revision) {
  return std::ranges::count(revisions, revision) > 0;
}

Envelope read_envelope(const std::string& method, const Json& params, std::string_view revision) {
  const auto& meta = member(params, "_meta");
  const auto& named = member(meta, revision_key);
  Envelope envelope{.revision = named.is_string() ? named.get<std::string>() : "",
                    .method = method};
  if (const auto& name = member(params, "name"); method == "tools/call" && name.is_string()) {
    envelope.tool = name.get<std::string>();
  }
  const bool names_older = is_spoken(envelope.revision) && envelope.revision != stateless_revision;
  envelope.stateless =
      method == "server/discover" ||
      (named.is_null() ? revision == stateless_revision && method != "initialize" : !names_older);
  envelope.incomplete = envelope.stateless &&
                        (envelope.revision.empty() || !member(meta, capabilities_key).is_object());
  return envelope;
}

// The revision is judged first, since one that Hutch does not know may require other things.
std::optional<Fault> check_envelope(const Envelope& envelope, std::string_view assumed) {
  const std::string_view revision = envelope.revision.empty() ? assumed : envelope.revision;
  const bool negotiates = envelope.method == "initialize" && !envelope.stateless;
  if (!is_spoken(revision) && !negotiates) {
    return Fault{
        Code::unsupported_revision,
        fmt::format("Unsupported protocol version. Hutch speaks {}", fmt::join(revisions, ", ")),
        tools::abridged(revision)};
  }
  if (envelope.incomplete) {
    return Fault{Code::invalid_params,
                 fmt::format("params._meta must have the string '{}' and the object '{}'",
                             revision_key, capabilities_key)};
  }
  return std::nullopt;
}

Message read_request(std::string id, const std::string& method, const Json& params,
                     std::string_view revision) {
  auto envelope = read_envelope(method, params, revision);
  auto fault = check_envelope(envelope, revision);
  auto message = fault ? Message{.id = std::move(id), .fault = std::move(fault)}
                       : read_method(std::move(id), envelope, params);
  message.envelope = std::move(envelope);
  return message;
}

Message read_message(const Json& json, std::string_view revision) {
  auto id = token_of(member(json, "id"));
  const auto* method = member(json, "method").get_ptr<const std::string*>();
  if (method == nullptr && (json.contains("result") || json.contains("error"))) {
    // A response is ignored: Hutch sends no requests, and an error in reply could start an endless
    // exchange.
    return {};
  }
  if (method == nullptr || member(json, "jsonrpc") != "2.0") {
    return refused(std::move(id), Code::invalid_request,
                   R"(A message must be an object with "jsonrpc": "2.0" and a method)");
  }
  const auto& params = member(json, "params");
  if (!json.contains("id")) {
    if (auto fault = check_envelope({}, revision)) {
      return {.fault = std::move(fault)};
    }
    return {.method = *method == "notifications/cancelled" ? Method::cancel : Method::ignore,
            .cancelled_id = token_of(member(params, "requestId"))};
  }
  if (id.empty()) {
    return refused({}, Code::invalid_request, "An id must be a number or a short string");
  }
  return read_request(std::move(id), *method, params, revision);
}

Message without_batches(std::string_view revision) {
  return refused({}, Code::invalid_request,
                 fmt::format("Revision {} of MCP has no batches", tools::abridged(revision)));
}

Packet read_batch(const Json& array, std::string_view revision) {
  if (revision != assumed_revision) {
    return alone(without_batches(revision));
  }
  if (array.empty() || array.size() > max_batch_size) {
    return alone(refused({}, Code::invalid_request,
                         fmt::format("A batch must hold 1 to {} messages", max_batch_size)));
  }
  Packet packet{.is_batch = true};
  for (const auto& json : array) {
    auto message = read_message(json, revision);
    if (message.envelope.stateless) {
      return alone(without_batches(stateless_revision));
    }
    packet.messages.push_back(std::move(message));
  }
  return packet;
}

}  // namespace

Packet parse_packet(std::string_view text, std::string_view revision) {
  Outline outline;
  outline.feed(text);
  if (outline.deepest() > max_depth) {
    return refused_unread(outline, fmt::format("A message may be nested {} deep", max_depth));
  }
  if (shape_of_json(text).values > max_values) {
    return refused_unread(outline, fmt::format("A message may hold {} values", max_values));
  }
  const auto json = Json::parse(text, nullptr, false);
  if (json.is_discarded()) {
    // Half of a surrogate pair in an argument makes the parse fail. The sender still waits for an
    // answer, so the error goes out under its id.
    auto packet = refused_unread(outline, "The message is not valid JSON in UTF-8");
    packet.messages.front().fault->code = Code::parse_error;
    return packet;
  }
  return json.is_array() ? read_batch(json, revision) : alone(read_message(json, revision));
}

Packet oversized_packet(const Outline& outline) {
  return refused_unread(outline,
                        fmt::format("A message may take up to {}", format_size(max_message_bytes)));
}

void Outline::feed(std::string_view bytes) {
  constexpr std::size_t max_text_bytes = 4096;
  for (const char byte : bytes) {
    const auto before = depth_;
    if (in_string_) {
      in_string_ = escaped_ || byte != '"';
      escaped_ = !escaped_ && byte == '\\';
    } else if (byte == '"') {
      in_string_ = true;
    } else if (byte == '{' || byte == '[') {
      deepest_ = std::max(deepest_, ++depth_);
    } else if ((byte == '}' || byte == ']') && depth_ > 0) {
      --depth_;
    }
    if (std::min(before, depth_) <= 1 && text_.size() < max_text_bytes) {
      text_ += byte;
    }
  }
}

}  // namespace hutch::mcp
