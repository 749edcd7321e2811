#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include <hutch/providers/parts/file_service/server/root.hpp>
#include <hutch/providers/walk.hpp>

// Which entries a search visits, and in what order, whatever holds the files.
namespace hutch::file_server {

/// An entry that a walk has chosen.
struct WalkedEntry {
  /// Absolute, and free of symlinks.
  const std::string& directory;
  const std::string& name;
  /// Relative to the walk's path.
  std::string path{};
  FileType type = FileType::file;
};

/// The files that a walk goes through. Paths are absolute. ECANCELED ends the walk, and any other
/// fault below its path only counts as `LeftOut::unreadable`.
class WalkedTree {
 public:
  using OnName = std::function<bool(std::string_view name, FileType type)>;

  virtual ~WalkedTree() = default;

  /// Describes a symlink itself.
  virtual Outcome<FileInfo> describe(const std::string& directory, const std::string& name) = 0;

  /// Calls `on_name` with a directory's entries in any order, until it returns false.
  virtual Outcome<void> list(const std::string& directory, const OnName& on_name) = 0;

  /// A whole regular file of up to `limit` bytes.
  virtual Outcome<std::string> read(const std::string& path, std::size_t limit) = 0;

  /// Passes a file and its content on to the visitor, now or before `finish` returns, unless it is
  /// binary or lacks the needles. False once the visitor has had enough.
  virtual bool offer(const WalkedEntry& file, const KeepGoing& keep_going) = 0;

  /// Adds the files that `offer` passed over as binary or unreadable.
  virtual void finish(LeftOut& left_out, const KeepGoing& keep_going) = 0;
};

/// Carries out `FileSystem::walk`.
Outcome<LeftOut> walk_tree(WalkedTree& tree, const std::string& path, const WalkOptions& options,
                           WalkVisitor& visitor, const KeepGoing& keep_going);

/// Whether a file that begins so is UTF-16 with a byte-order mark.
bool is_utf16(std::string_view start);

/// Whether a file that begins so is no text, by Git's rule: a NUL in its first 8,000 bytes.
bool is_binary(std::string_view start);

}  // namespace hutch::file_server
