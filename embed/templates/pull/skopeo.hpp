#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include <hutch/embed/templates/pull/closed_network.hpp>
#include <hutch/embed/templates/pull/programs.hpp>

namespace hutch::pull {

/// One image in a registry, read through `skopeo experimental-image-proxy`. Unlike `skopeo copy`,
/// that hands over single layers, so Hutch can ask for just those that it lacks. skopeo picks the
/// image for this machine, and checks every digest.
class RemoteImage {
 public:
  RemoteImage(Source source, std::stop_token stop)
      : source_(std::move(source)), stop_(std::move(stop)) {}

  /// skopeo may keep files in `scratch`, a directory that exists.
  Result<void> open(const std::optional<RegistryLogin>& given, bool use_logins,
                    const std::filesystem::path& scratch);

  /// Both are in OCI's form.
  Result<std::string> manifest() { return fetch_document("GetManifest"); }
  Result<std::string> config() { return fetch_document("GetFullConfig"); }

  /// What `sink` was given is right only if this succeeds.
  Result<void> read_blob(const std::string& digest, std::uint64_t size, const PieceSink& sink);

 private:
  struct Answer {
    /// The number of an image that was opened.
    std::uint64_t image = 0;
    std::uint64_t pipe_number = 0;
    Fd pipe{};
  };

  Result<void> start(const std::string& login, bool use_logins,
                     const std::filesystem::path& scratch);
  Result<void> send(const char* method, const nlohmann::json& arguments);
  Result<Answer> receive();
  Result<Answer> call(const char* method, const nlohmann::json& arguments);
  /// Asks for bytes that come through a pipe. Call `receive` once that is read to its end.
  Result<Fd> open_pipe(const char* method, const nlohmann::json& arguments);
  Result<std::string> fetch_document(const char* method);
  Failure ended() const;

  Source source_;
  std::stop_token stop_;
  std::unique_ptr<ClosedNetwork> network_;
  Fd socket_;
  Fd complaints_;
  std::optional<ChildProcess> skopeo_;
  std::uint64_t image_ = 0;
};

}  // namespace hutch::pull
