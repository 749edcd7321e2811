#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <hutch/messages/progress.hpp>
#include <hutch/platform/http_client/http_client.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/docker/engine_address.hpp>
#include <hutch/providers/provider.hpp>

namespace hutch::docker {

/// Calls of the Docker Engine API for one step. They block until its token is stopped. A refusal
/// is an error in the engine's own words; 404 is `not_found`.
class Engine {
 public:
  Engine(EngineAddress address, Services& services, std::stop_token stop)
      : address_(std::move(address)), services_(services), stop_(std::move(stop)) {}

  const EngineAddress& address() const { return address_; }

  /// The same engine, for calls that end after `limit` instead of at the step's stop.
  Engine for_at_most(Duration limit) const;

  /// The same engine, for calls that end at `stop` instead of at the step's.
  Engine until(std::stop_token stop) const { return {address_, services_, std::move(stop)}; }

  /// The reply's JSON, which is null if it has no body.
  Result<nlohmann::json> call(const std::string& method, const std::string& target) const;
  Result<nlohmann::json> post(const std::string& target, const nlohmann::json& body) const;

  /// Unpacks a tar archive at the container's root.
  Result<void> unpack(const std::string& container, std::string archive) const;

  /// Where a symlink in the container leads in the end. Empty if the path is missing or no symlink.
  Result<std::string> link_target(const std::string& container, const std::string& path) const;

  Result<void> pull(const std::string& image, const ProgressCallback& on_progress) const;

  /// Writes the container's whole file system to a new tar file.
  Result<void> export_files(const std::string& container, const std::filesystem::path& file) const;

  /// Makes an image of such a file, and returns its id.
  Result<std::string> import_files(const std::filesystem::path& file) const;

  /// A socket to the container's stdin and output.
  Result<Fd> attach(const std::string& container) const;

  /// Starts a program in a running container as `user`, with the container's confinement, and gives
  /// a socket to its stdin and output.
  Result<Fd> execute(const std::string& container, const std::string& user,
                     const std::vector<std::string>& argv) const;

 private:
  using OnEvent = std::function<void(const nlohmann::json&)>;

  http_client::Client& client() const;
  http_client::Request request(const std::string& method, const std::string& target) const;
  Result<nlohmann::json> fetch(http_client::Request request) const;
  Result<void> read_body(http_client::Call& call,
                         const std::function<Result<void>(std::string_view)>& take) const;
  Result<void> read_events(http_client::Call& call, const OnEvent& on_event) const;
  Result<Fd> upgrade(const std::string& target, std::string_view body) const;
  Error unreachable(const Error& cause) const;
  template <class T>
  Result<T> or_unreachable(Result<T> result) const;

  EngineAddress address_;
  Services& services_;
  std::stop_token stop_;
  std::optional<Duration> limit_;
};

/// The image with a tag: without one, the engine would pull all of them.
std::string with_tag(const std::string& image);

}  // namespace hutch::docker
