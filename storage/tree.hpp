#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <stop_token>

#include <hutch/messages/error.hpp>
#include <hutch/storage/owner.hpp>

// Work on a sandbox's files from the host. The path to a tree is trusted and nothing in it is:
// these calls follow no symlink, cross no mount, reach any depth and get past unreadable entries.
// They reach the files of every user of a sandbox, block, and are safe while the tree changes.

namespace hutch {

namespace storage {
struct TreeEntry;
struct WalkOptions;
class TreeVisitor;

/// Shows a visitor a tree as `walk_tree` does, although it may lie in several places.
using TreeSource = std::function<Result<void>(TreeVisitor&, const WalkOptions&)>;

/// The source for a tree that lies in one.
TreeSource tree_at(std::filesystem::path root);
}  // namespace storage

struct TreeSize {
  /// What the tree takes on disk. Holes count as nothing, and hard links once.
  std::uint64_t bytes = 0;
  std::uint64_t entries = 0;
  /// Whether an entry has another owner than the tree itself, or is a setuid or setgid file.
  bool has_owners = false;
};

/// Whom a new entry belongs to on the host, and its type and permissions.
struct Ownership {
  Owner owner{};
  mode_t mode = 0;
};

struct CopyOptions {
  /// Decides for each entry, within `as_every_owner`. Without it, an entry keeps its owner if the
  /// caller can act for that id, and else becomes the caller's and loses its setuid bits.
  std::function<Result<Ownership>(const storage::TreeEntry&)> ownership{};
  std::stop_token stop{};
  /// Is told how many bytes of file content have been copied so far, on the calling thread. Its
  /// failure ends the copy.
  std::function<Result<void>(std::uint64_t)> on_progress{};
};

/// Removes a file or a tree. One that is not there is no error; a mount point in it is.
Result<void> remove_tree(const std::filesystem::path& path, const std::stop_token& stop = {});

/// Copies the directory `from` to `to`, which is made if missing and must otherwise be empty.
/// Keeps modes, times, links, holes, FIFOs, sockets, `user.*` attributes and overlay whiteouts,
/// and uses reflinks where it can. Devices are left out. The caller removes a failed copy.
Result<void> copy_tree(const std::filesystem::path& from, const std::filesystem::path& to,
                       const CopyOptions& options = {});

/// The same, from any source.
Result<void> copy_walked(const storage::TreeSource& from, const std::filesystem::path& to,
                         const CopyOptions& options);

Result<TreeSize> measure_tree(const std::filesystem::path& path, const std::stop_token& stop = {});

/// Atomically puts the directory `fresh` at `target`. What was at `target`, if anything, is then
/// at `fresh`. If `durable`, the contents reach the disk first and the change before it returns.
Result<void> swap_tree(const std::filesystem::path& fresh, const std::filesystem::path& target,
                       bool durable);

}  // namespace hutch
