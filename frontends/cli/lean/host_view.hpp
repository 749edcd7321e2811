#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/messages/workspace.hpp>

namespace hutch::cli::host_tools {

using Path = std::filesystem::path;

/// A directory's entries in order of name, or none if it cannot be read.
std::vector<Path> entries_of(const Path& directory);

/// Whether it is a file or a directory, or a symlink to one.
bool is_present(const Path& path);

/// Whether a shell would run it.
bool is_program(const Path& path);

/// Whether it lies where every `local` sandbox sees the host, such as in /usr.
bool is_in_system(const Path& path);

/// What a sandbox sees of the host, and the read-only mounts that add tools to that. It never adds
/// a home directory, a credential file, or what a symlink in a writable mount leads to.
class HostView {
 public:
  /// `granted` are the mounts that the sandbox has already.
  explicit HostView(std::vector<Mount> granted);

  /// Whether the path leads to the same file in the sandbox as on the host.
  bool reaches(const Path& path) const;

  /// Shows a directory or file of a version manager, without the credential files in it.
  Result<void> show(const Path& place);

  /// Shows a program with the installation that it belongs to. If the program is a symlink in a
  /// directory that is not shown, only its target is. An error's message says why it cannot be.
  Result<void> show_program(const Path& program);

  /// Whether a program belongs to what looks like an installed toolchain.
  bool is_installed(const Path& program) const;

  const std::vector<Mount>& mounts() const { return mounts_; }

 private:
  bool sees(const Path& path) const;
  bool is_shared(const Path& directory) const;
  Result<void> check_links(const Path& path) const;
  Path installation_of(const Path& program) const;
  Result<void> show_installation(const Path& root, const Path& way_in);
  Result<void> show_alone(const Path& program, const Path& way_in);
  Result<void> mount(const std::vector<Path>& places, const Path& way_in);

  std::vector<Mount> granted_;
  Path home_;
  std::vector<Mount> mounts_;
  std::set<Path> environments_;
};

}  // namespace hutch::cli::host_tools
