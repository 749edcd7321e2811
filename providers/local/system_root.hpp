#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <hutch/providers/parts/mounts/stage.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::local {

inline constexpr const char* user_name = "user";
inline constexpr const char* user_id = "1000";
inline constexpr const char* home_directory = "/home/user";
inline constexpr const char* host_name = "sandbox";
inline constexpr const char* system_path =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What a sandbox without a template sees of the host.
inline constexpr std::array system_directories{"/usr",   "/bin",   "/sbin",  "/lib",
                                               "/lib32", "/lib64", "/libx32"};

/// The read-only part of a sandbox that has no template: the host's system directories, and a
/// small /etc that is built once for a runtime.
class SystemRoot {
 public:
  explicit SystemRoot(Services& services) : state_(services.state()) {}

  /// Bubblewrap's arguments for it.
  Result<std::vector<std::string>> arguments(Stage& stage);

  /// Where that /etc is on the host.
  Result<std::filesystem::path> etc();

 private:
  StateDirectory& state_;
  std::mutex mutex_;
  std::shared_ptr<ScratchDirectory> etc_;
  std::vector<std::string> system_arguments_;
  std::vector<std::string> bound_in_etc_;
};

}  // namespace hutch::local
