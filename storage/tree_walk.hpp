#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>

// An ordinary user cannot read a file of their own whose mode forbids it, so a walk widens the mode
// while it needs to. Walks in one process share one table of widened modes, and each sees only the
// originals. These calls set errno on failure.

namespace hutch::storage {

struct EntryStatus : stat {
  bool mount_point = false;
};

/// `lstat`, with the mode that the entry has when no walk has widened it.
bool read_status(int parent, const char* name, EntryStatus& status);

/// Whether the entry is the caller's own, and yet its mode denies them some of `access`.
bool is_locked(const EntryStatus& status, mode_t access);

/// Whether it is locked, and a change of its mode can be undone.
bool needs_widening(const EntryStatus& status, mode_t access);

/// Whether errno says that the entry is gone, or is no longer what it was.
bool has_vanished();

/// Adds `access` to the entry's mode for good.
bool unlock(int parent, const char* name, const EntryStatus& status, mode_t access);

/// Adds `access` to the entry's mode and opens it for reading. `restore_mode` must follow success.
Fd open_widened(int parent, const char* name, const EntryStatus& status, mode_t access);

/// Undoes one `open_widened`. The last call restores the mode, if `fd` is still open.
void restore_mode(int fd, const EntryStatus& status);

/// Extended attributes, as names and values.
using Attributes = std::vector<std::pair<std::string, std::string>>;

/// What a walk has come to. It lasts for the visitor's call.
struct TreeEntry {
  /// The directory that holds it, and its name there. For the root: `AT_FDCWD` and its path.
  int parent = -1;
  const char* name = "";
  /// The way from the root, which is empty for the root itself. It may exceed `PATH_MAX`.
  std::string_view path{};
  EntryStatus status{};
  /// Open for reading: a directory, and a regular file under `WalkOptions::open_files`.
  int fd = -1;
  /// If it is set, it changes what `read_attributes` gives.
  std::function<void(Attributes&)> adjust_attributes{};

  bool is_root() const { return path.empty(); }
};

/// Names, each after the number that it is sorted by first.
using Listing = std::vector<std::pair<ino_t, std::string>>;

/// Lists a directory that has just been opened, so that the entry to visit first comes last.
Result<Listing> list_entries(const TreeEntry& directory, bool by_name);

/// Calls `use` with a regular file open, unless it has vanished.
Result<void> with_open_file(TreeEntry file,
                            const std::function<Result<void>(const TreeEntry&)>& use);

class TreeVisitor {
 public:
  virtual ~TreeVisitor() = default;

  /// A directory, before and after its entries.
  virtual Result<void> enter(const TreeEntry& /*directory*/) { return {}; }
  virtual Result<void> leave(const TreeEntry& /*directory*/) { return {}; }

  /// Anything else, and every mount point.
  virtual Result<void> visit(const TreeEntry& /*entry*/) { return {}; }
};

struct WalkOptions {
  std::stop_token stop{};
  bool open_files = false;
  /// Visits entries by name. Otherwise by inode, which is the fastest order on most disks.
  bool by_name = false;
  /// Leaves each directory open to its owner, writing included, instead of restoring its mode.
  bool unlock = false;
};

/// Walks a hostile tree depth first, passing over entries that vanish meanwhile. It holds a dozen
/// descriptors at most, and the names in the directories on its way.
Result<void> walk_tree(const std::filesystem::path& root, TreeVisitor& visitor,
                       const WalkOptions& options);

/// "Cannot `verb` 'path': the system's words for errno".
Failure entry_failure(std::string_view verb, const TreeEntry& entry);

}  // namespace hutch::storage
