#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <hutch/providers/services.hpp>
#include <hutch/storage/cached_tree.hpp>

namespace hutch::local {

/// The /etc of sandboxes that have no template, as a directory on the host. See `etc_contents`.
class SystemEtc {
 public:
  explicit SystemEtc(Services& services, std::filesystem::path root = "/")
      : services_(services), root_(std::move(root)) {}

  /// A finished directory that everyone may read, beneath one that only this user may enter. It
  /// stays as it is while the runtime lives. Once the system has changed, this gives a new one.
  Result<std::filesystem::path> path();

 private:
  Result<std::filesystem::path> hold(const std::string& stamp);

  Services& services_;
  const std::filesystem::path root_;
  std::mutex mutex_;
  std::filesystem::path current_;
  std::string stamp_;
  std::chrono::steady_clock::time_point next_renewal_;
  // Sandboxes may still use any directory that was handed out.
  std::vector<storage::CachedTree> cached_;
  std::vector<std::shared_ptr<ScratchDirectory>> uncached_;
};

}  // namespace hutch::local
