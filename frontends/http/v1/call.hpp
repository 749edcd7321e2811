#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/frontends/http/v1/api.hpp>
#include <hutch/frontends/http/v1/schema.hpp>
#include <hutch/platform/json/json_reader.hpp>

namespace hutch::http::v1 {

// This lets nlohmann-json find the writer for the replies that are declared in this namespace.
using hutch::to_json;

/// A request that has passed the check of its credential, and the steps that handlers start with.
struct Call {
  const Context& context;
  const Telemetry& telemetry;
  const ApiOptions& options;
  Exchange& exchange;
  /// Whether it came with the key, and not just the token of the sandbox that it names.
  bool has_key = false;
  /// Whether a sandbox that is not running may be started, as the query's `wake` says.
  bool wake = true;

  /// The sandbox that the path names.
  Task<Result<Sandbox>> find() const;

  /// As `find`, but a name that is new opens a session.
  Task<Result<Sandbox>> open(SessionOptions session) const;
  Task<Result<Sandbox>> open() const;

  /// Options that cancel a request to the sandbox once the client has left.
  CallOptions until_left() const { return {.stop = exchange.left(), .wake = wake}; }

  Task<Result<JsonReader>> body() const;

  /// These read query parameters. `number` also reads the path's parameters.
  Result<std::string> required(std::string_view name) const;
  Result<bool> flag(std::string_view name, bool otherwise = false) const;
  Result<std::optional<std::uint64_t>> number(
      std::string_view name, std::uint64_t most = std::numeric_limits<std::int64_t>::max()) const;

  /// Begins a reply of one JSON event a line, and keeps it alive.
  void begin_events() const;

  /// Ends such a reply with an `error` event.
  Reply end_events(Error error) const;
};

/// Who may use a route.
enum class Audience : std::uint8_t {
  anyone,
  /// The key, or the token of the sandbox whose uid is in the path.
  token,
  key,
};

/// A parameter in a path or a query. A name means the same on every route.
struct Parameter {
  std::string_view name{};
  /// The JSON Schema type of its value.
  std::string_view type{};
  std::string_view about{};
  bool required = false;
  /// Further keywords of its schema, as a JSON object.
  std::string_view keywords = "{}";
};

inline constexpr Parameter wake_parameter{
    "wake", "boolean", "If false, a sandbox that is not running answers not_ready", false,
    R"({"default": true})"};

struct Route {
  std::string_view method{};
  std::string_view pattern{};
  Audience audience = Audience::key;
  Reply (*handler)(Call) = nullptr;
};

/// All that is known of one route. The server routes by it, and describes it in OpenAPI.
struct Operation {
  Route route{};
  /// OpenAPI's `operationId`, after which generated clients name their methods.
  std::string_view id{};
  std::string_view summary{};
  /// The query parameters that it takes. Any other is refused.
  std::vector<Parameter> query{};
  /// The request's body is JSON of this schema, or else bytes of the media type `raw_body`.
  std::optional<Schema> body{};
  std::string_view raw_body{};
  /// Whether the document marks the body as required.
  bool needs_body = false;
  /// The reply is JSON, lines of JSON events, or bytes of the media type `raw_reply`.
  std::optional<Schema> reply{};
  std::optional<Schema> events{};
  std::string_view raw_reply{};
  /// The status of success. By default it is 200, or 204 if the reply has no body.
  std::optional<int> status{};
};

std::vector<Operation> sandbox_operations();
std::vector<Operation> mount_operations();
std::vector<Operation> process_operations();
std::vector<Operation> file_operations();
std::vector<Operation> checkpoint_operations();
std::vector<Operation> computer_operations();
std::vector<Operation> cluster_operations();

/// Generates the OpenAPI document that describes `operations`.
std::string openapi_document(const std::vector<Operation>& operations);

/// Replies 200 with `json`, or with `{name: json}`.
Response ok(const Json& json);
Response ok(std::string_view name, Json json);

/// Describes a stream of `events`, and of those that `begin_events` and `end_events` add.
Schema event_stream(std::vector<Schema> events);

/// One line of an event stream: `fields`, and `"event": name`.
std::string event_line(std::string_view name, Json fields);

}  // namespace hutch::http::v1
