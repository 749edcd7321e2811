#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>

#include <hutch/messages/error.hpp>
#include <hutch/storage/owner.hpp>

// Work on a sandbox's files from the host. The path to a tree is trusted and nothing in it is:
// these calls follow no symlink, cross no mount, reach any depth and get past unreadable entries.
// They block, and are safe while the tree changes.

namespace hutch {

struct TreeSize {
  /// What the tree takes on disk. Holes count as nothing, and hard links once.
  std::uint64_t bytes = 0;
  std::uint64_t entries = 0;
};

struct CopyOptions {
  /// Whom the copy belongs to. If absent, root keeps each entry's owner and others own it all.
  std::optional<Owner> owner{};
  std::stop_token stop{};
  /// Is told how many bytes of file content have been copied so far. Its failure ends the copy.
  std::function<Result<void>(std::uint64_t)> on_progress{};
};

/// Removes a file or a tree. One that is not there is no error; a mount point in it is.
Result<void> remove_tree(const std::filesystem::path& path, const std::stop_token& stop = {});

/// Copies the directory `from` to `to`, which is made if missing and must otherwise be empty.
/// Keeps modes, times, links, holes, FIFOs, sockets, `user.*` attributes and overlay whiteouts,
/// and uses reflinks where it can. Devices are left out. The caller removes a failed copy.
Result<void> copy_tree(const std::filesystem::path& from, const std::filesystem::path& to,
                       const CopyOptions& options = {});

Result<TreeSize> measure_tree(const std::filesystem::path& path, const std::stop_token& stop = {});

/// Atomically puts the directory `fresh` at `target`. What was at `target`, if anything, is then
/// at `fresh`. If `durable`, the contents reach the disk first and the change before it returns.
Result<void> swap_tree(const std::filesystem::path& fresh, const std::filesystem::path& target,
                       bool durable);

}  // namespace hutch
