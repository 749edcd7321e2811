#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <hutch/messages/error.hpp>

namespace hutch {

/// A directory for work in progress. It is removed with its owner, or after a crash by the next
/// runtime, unless it has been renamed away.
class ScratchDirectory {
 public:
  explicit ScratchDirectory(std::filesystem::path path) : path_(std::move(path)) {}
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// The directory that holds all that one runtime keeps on disk.
class StateDirectory {
 public:
  /// Opens and locks `path`, or makes a temporary directory if it is empty.
  static Result<std::unique_ptr<StateDirectory>> open(const std::filesystem::path& path);

  StateDirectory(std::filesystem::path path, bool durable);
  ~StateDirectory();

  const std::filesystem::path& path() const { return path_; }

  /// Whether it outlives the runtime.
  bool durable() const { return durable_; }

  /// Letters and digits that tell this runtime's sandboxes from any other's. A durable directory
  /// keeps them.
  const std::string& identity() const { return identity_; }

  /// A new empty directory on the same file system.
  Result<std::shared_ptr<ScratchDirectory>> scratch();

 private:
  std::filesystem::path path_;
  bool durable_;
  std::string identity_;
};

}  // namespace hutch
