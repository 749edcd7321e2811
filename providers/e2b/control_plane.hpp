#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include <hutch/providers/e2b/e2b.hpp>
#include <hutch/providers/e2b/protocol.hpp>

namespace hutch::e2b_client {

/// How to reach one sandbox's commands and files.
struct SandboxAddress {
  std::string id{};
  std::string url{};
  std::string token{};
};

/// A server's API for making and ending sandboxes. Calls block. Each can safely be repeated, and
/// is, up to three times, while the server is busy or out of reach.
class ControlPlane {
 public:
  using Stop = const std::stop_token&;

  /// `invalid_config` unless the options or the environment name a server and a key.
  static Result<ControlPlane> configure(Services& services, const E2bOptions& options);

  /// The id of a sandbox, running or paused, that has all of this metadata.
  Result<std::optional<std::string>> find(const Metadata& metadata, Stop stop) const;

  Result<SandboxAddress> create(const NewSandbox& sandbox, Stop stop) const;

  /// Resumes the sandbox if it is paused.
  Result<SandboxAddress> connect(const std::string& id, std::chrono::seconds lease,
                                 Stop stop) const;

  /// False if it was paused already.
  Result<bool> pause(const std::string& id, bool keep_processes, Stop stop) const;

  Result<void> destroy(const std::string& id, Stop stop) const;
  Result<void> set_network(const std::string& id, const Network& network, Stop stop) const;

  /// Whether the server is `hutch serve`, which can do more than E2B's API describes.
  Result<bool> is_hutch(Stop stop) const;

  /// Makes one attempt, without blocking.
  void renew(const std::string& id, std::chrono::seconds lease, Done<void> done) const;

 private:
  ControlPlane() = default;

  http_client::Request request(std::string method, const std::string& target,
                               std::string body = {}) const;
  Result<http_client::Reply> call(const http_client::Request& request, Stop stop) const;
  Result<http_client::Reply> fetch(const http_client::Request& request, Stop stop) const;
  Result<SandboxAddress> create_on_older_route(const NewSandbox& sandbox, const std::string& body,
                                               Stop stop) const;
  Result<SandboxAddress> address_in(const Result<http_client::Reply>& reply) const;

  const http_client::Client* client_ = nullptr;
  std::string url_;
  std::string sandbox_url_;
  std::string key_;
};

}  // namespace hutch::e2b_client
