#pragma once

#include <frontends/cli/script.hpp>
#include <frontends/http/raw_client.hpp>
#include <memory>
#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include <hutch/frontends/client/client.hpp>
#include <support/checks.hpp>

namespace hutch::test {

/// A real `hutch serve` on a free loopback port, with a state directory of its own.
class Served {
 public:
  /// `flags` and `set_up` are shell text. `set_up` runs first, with $FILES naming `files`.
  explicit Served(std::string flags = "", const std::string& set_up = ":");
  ~Served();

  /// Sends a signal and waits for the server to end.
  Finished end(int signal);

  /// Starts it again on the same state.
  void restart();

  /// Shell text that begins by pointing `hutch` at this server.
  std::string script(const std::string& text) const;
  Finished sh(const std::string& text) const { return test::sh(script(text)); }

  /// A request with the key. A path that starts with no slash is below `/v1/sandboxes/`.
  Result<Json> call(const std::string& method, const std::string& path,
                    const std::string& body = "") const;
  client::Transfer begin(const std::string& method, const std::string& path,
                         const std::string& body = "") const;

  /// Begins a request that the server closes after. `head` is its first line without the version,
  /// and `headers` are whole lines.
  RawClient raw(const std::string& head, const std::string& headers = "",
                const std::string& body = "") const;

  /// The header line with the key.
  std::string authorization() const { return "Authorization: Bearer " + address.key + "\r\n"; }

  std::uint16_t port() const;

  TemporaryDirectory files;
  client::ServerAddress address;

 private:
  std::string flags_;
  std::optional<Script> server_;
  std::unique_ptr<client::Client> client_;
};

}  // namespace hutch::test
