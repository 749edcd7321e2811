#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/frontends/http/v1/api.hpp>
#include <hutch/frontends/http/v1/fields.hpp>

namespace hutch::http::v1 {

/// An admitted request, and the steps that its handler starts with.
struct Call {
  const Context& context;
  const Telemetry& telemetry;
  const ApiOptions& options;
  Exchange& exchange;
  /// Whether it came with the key, and not just the token of the sandbox that it names.
  bool has_key = false;
  /// From the query's `wake`.
  bool wake = true;

  /// The sandbox that the path names.
  Task<Result<Sandbox>> find() const;

  /// As `find`, but a name that is new opens a session.
  Task<Result<Sandbox>> open(SessionOptions session) const;
  Task<Result<Sandbox>> open() const;

  /// Calls off a request that nobody waits for any more.
  CallOptions until_left() const { return {.stop = exchange.left(), .wake = wake}; }

  Task<Result<Fields>> body() const;

  /// Query parameters, or for `number` also the path's.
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

struct Operation {
  std::string_view method{};
  std::string_view pattern{};
  Audience audience = Audience::key;
  Reply (*handler)(Call) = nullptr;
  /// The query parameters that it takes. Any other is refused.
  std::vector<std::string_view> query{};
};

std::vector<Operation> sandbox_operations();
std::vector<Operation> mount_operations();
std::vector<Operation> process_operations();
std::vector<Operation> file_operations();
std::vector<Operation> checkpoint_operations();
std::vector<Operation> computer_operations();
std::vector<Operation> cluster_operations();

/// 200 with `json`, or with `{name: json}`.
Response ok(const Json& json);
Response ok(std::string_view name, Json json);

/// One line of an event stream: `fields`, and `"event": name`.
std::string event_line(std::string_view name, Json fields);

}  // namespace hutch::http::v1
