#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <hutch/messages/time.hpp>
#include <hutch/platform/channel.hpp>

namespace hutch {

class Reactor;

namespace http_client {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string method = "GET";
  /// `http://` or `https://`. Redirects are not followed.
  std::string url{};
  /// A Unix socket to connect to in place of the URL's host.
  std::string unix_socket{};
  /// A PEM file of the authorities to trust, in place of the system's.
  std::string ca_file{};
  /// PEM files of a certificate to show the server, and of its key.
  std::string cert_file{};
  std::string key_file{};
  /// Ignores the proxy that the environment names.
  bool direct = false;
  Headers headers{};
  std::string body{};
  /// Sends what is written to the `Call` instead of `body`, until the call is finished.
  bool stream_body = false;
  /// A limit on the whole call, past which it fails with `timeout`.
  std::optional<Duration> timeout{};
};

struct Reply {
  int status = 0;
  /// Names are in lower case.
  Headers headers{};
  std::string body{};

  bool ok() const { return status >= 200 && status < 300; }

  /// The value of the header with this lower-case name, or nothing.
  std::string_view header(std::string_view name) const;
};

/// One request under way. `read` gives the reply's body, and `write` and `finish` send a streamed
/// request body. Dropping it closes it. Callbacks run on the reactor and must not block.
///
/// A server that cannot be reached, or that breaks off, is `node_unavailable`.
class Call : public Channel {
 public:
  /// The reply's status and headers, without its body.
  virtual void head(Done<Reply> done) = 0;

  /// The whole reply, in place of `read`; `resource_exhausted` if the body exceeds `max_bytes`.
  virtual void collect(std::size_t max_bytes, Done<Reply> done) = 0;
};

class Multi;

/// HTTP/1.1 on the runtime's reactor, with connections kept alive. Thread-safe. Get the runtime's
/// one client with `services.shared<http_client::Client>()`.
class Client {
 public:
  static constexpr std::size_t default_max_bytes = std::size_t{64} << 20;

  /// For a program without a runtime. The reactor must outlive the client.
  explicit Client(Reactor& reactor);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  /// Fails every call under way with `cancelled`.
  ~Client();

  /// Begins a request without blocking.
  std::shared_ptr<Call> open(Request request) const;

  /// Makes a whole request without blocking. Any status is a reply, not an error.
  void send(Request request, Done<Reply> done) const;

  /// The same for a pool thread, which waits until the reply is in or `stop` is requested.
  Result<Reply> fetch(Request request, const std::stop_token& stop,
                      std::size_t max_bytes = default_max_bytes) const;

 private:
  std::shared_ptr<Multi> multi_;
};

/// Waits on a pool thread for `Call::head`. `stop` closes the call.
Result<Reply> await_head(Call& call, const std::stop_token& stop);

/// Waits on a pool thread for `Call::collect`. `stop` closes the call.
Result<Reply> await_reply(Call& call, std::size_t max_bytes, const std::stop_token& stop);

}  // namespace http_client
}  // namespace hutch
