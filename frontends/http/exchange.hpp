#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include <hutch/frontends/http/message.hpp>
#include <hutch/frontends/http/waiting.hpp>
#include <hutch/messages/bytes.hpp>

namespace hutch::http {

/// The largest body that is read whole, unless a route says otherwise.
inline constexpr std::size_t max_body_bytes = std::size_t{16} << 20;

/// One request and its reply. It lives as long as its handler's task. One read and any number of
/// writes may be under way at a time.
class Exchange {
 public:
  virtual ~Exchange() = default;

  Request request;

  /// The pattern that matched, for logs and metrics. It never holds text from the client.
  std::string route = "unmatched";

  /// If the handler fails, its error reply gets this status and these headers. A bad body sets the
  /// status to 400, 408 or 413.
  std::optional<int> refusal_status;
  Headers refusal_headers;

  /// The next piece of the request's body, or none at its end. A body that is cut short or
  /// malformed is an error, and so is one that stalls, unless `patient`.
  virtual Task<Result<std::string>> read(bool patient) = 0;
  Task<Result<std::string>> read() { return read(false); }

  /// The whole body, or `resource_exhausted` as soon as it is known to be over `limit`.
  virtual Task<Result<std::string>> read_all(std::size_t limit) = 0;
  Task<Result<std::string>> read_all() { return read_all(max_body_bytes); }

  /// This token is stopped, on the loop, when the client goes away.
  virtual std::stop_token left() const = 0;

  /// Begins a streamed reply, chunked unless it has a `length`. When the handler returns
  /// `streamed()` the reply ends properly. An error cuts the connection instead, which no client
  /// takes for success. Status 101 hands the connection over: `read` and `write` are raw then.
  virtual void begin(int status, Headers headers, std::optional<std::uint64_t> length) = 0;
  void begin(int status, Headers headers) { begin(status, std::move(headers), std::nullopt); }

  virtual bool begun() const = 0;

  /// The task ends when the client can take more, and fails with `cancelled` once it has left.
  virtual Task<Result<void>> write(Bytes data) = 0;
  Task<Result<void>> write(std::string data) { return write(Bytes{std::move(data)}); }

  /// From now on, writes `filler` whenever the streamed reply has been quiet for `interval`.
  virtual void keep_alive(Duration interval, std::string filler) = 0;
};

/// What a handler returns once it has written all of a reply that it began.
inline Response streamed() {
  return {};
}

}  // namespace hutch::http
