#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/tree_walk.hpp>

namespace hutch::storage {
namespace {

/// Names, each after the number that it is sorted by first.
using Listing = std::vector<std::pair<ino_t, std::string>>;

/// Whether errno says that the entry is gone, or is no longer what it was.
bool vanished() {
  return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENXIO;
}

/// Lists a directory so that the entry to visit first comes last.
Result<Listing> list(const TreeEntry& directory, bool by_name) {
  Listing listing;
  alignas(dirent64) std::array<char, 16384> buffer;
  while (const ssize_t size = ::getdents64(directory.fd, buffer.data(), buffer.size())) {
    if (size < 0 && errno == ENOENT) {
      break;
    }
    if (size < 0) {
      return entry_failure("list", directory);
    }
    for (ssize_t offset = 0; offset < size;) {
      const auto* found = reinterpret_cast<const dirent64*>(buffer.data() + offset);
      offset += found->d_reclen;
      if (const std::string_view name = found->d_name; name != "." && name != "..") {
        listing.emplace_back(by_name ? 0 : found->d_ino, name);
      }
    }
  }
  std::sort(listing.rbegin(), listing.rend());
  return listing;
}

class Walk {
 public:
  Walk(TreeVisitor& visitor, const WalkOptions& options) : visitor_(visitor), options_(options) {}
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;

  /// Returns what a walk that ended early has widened.
  ~Walk() {
    bool lost = false;
    for (; !frames_.empty(); frames_.pop_back()) {
      const Result<Fd> left = lost ? Result<Fd>{} : cursor_.ascend();
      lost = lost || !left;
      if (frames_.back().widened) {
        restore_mode(lost ? -1 : left->get(), frames_.back().status);
      }
    }
  }

  Result<void> run(const std::filesystem::path& root) {
    HUTCH_TRY(reach(root.native()));
    while (!frames_.empty()) {
      if (options_.stop.stop_requested()) {
        return fail(Errc::cancelled, "The work on {} was cancelled", quoted_path(root.native()));
      }
      HUTCH_TRY(frames_.back().remaining.empty() ? leave() : advance());
    }
    return {};
  }

 private:
  struct Frame {
    std::string name{};
    std::size_t path_size = 0;
    EntryStatus status{};
    bool widened = false;
    Listing remaining{};
  };

  Result<void> advance() {
    Frame& frame = frames_.back();
    const std::string name = std::move(frame.remaining.back().second);
    frame.remaining.pop_back();
    path_.resize(frame.path_size);
    path_.append(path_.empty() ? "" : "/").append(name);
    return reach(name);
  }

  Result<void> reach(const std::string& name) {
    TreeEntry entry{.parent = cursor_.fd(), .name = name.c_str(), .path = path_};
    if (!read_status(entry.parent, entry.name, entry.status)) {
      return pass_over(entry);
    }
    if (entry.status.mount_point && !entry.is_root()) {
      return visitor_.visit(entry);
    }
    entry.status.mount_point = false;
    if (S_ISDIR(entry.status.st_mode)) {
      return enter(entry);
    }
    if (S_ISREG(entry.status.st_mode) && options_.open_files) {
      return visit_file(entry);
    }
    return visitor_.visit(entry);
  }

  static Result<void> pass_over(const TreeEntry& entry) {
    if (vanished() && !entry.is_root()) {
      return {};
    }
    return entry_failure("read", entry);
  }

  Result<void> visit_file(TreeEntry& entry) {
    const bool widened = is_locked(entry.status, S_IRUSR);
    // O_NONBLOCK, because a FIFO may have taken the file's place.
    constexpr int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    const Fd file = widened ? open_widened(entry.parent, entry.name, entry.status, S_IRUSR)
                            : Fd{::openat(entry.parent, entry.name, flags)};
    if (!file) {
      return pass_over(entry);
    }
    entry.fd = file.get();
    struct stat opened {};
    const bool regular = ::fstat(entry.fd, &opened) == 0 && S_ISREG(opened.st_mode);
    auto visited = regular ? visitor_.visit(entry) : Result<void>{};
    if (widened) {
      restore_mode(entry.fd, entry.status);
    }
    return visited;
  }

  Result<void> enter(TreeEntry& entry) {
    const mode_t access = options_.unlock ? S_IRWXU : S_IRUSR | S_IXUSR;
    const bool locked = is_locked(entry.status, access);
    if (locked && options_.unlock && !unlock(entry.parent, entry.name, entry.status, access)) {
      return pass_over(entry);
    }
    const bool widened = locked && !options_.unlock;
    Fd directory = widened ? open_widened(entry.parent, entry.name, entry.status, access)
                           : open_directory(entry.parent, entry.name);
    if (!directory) {
      return pass_over(entry);
    }
    entry.fd = directory.get();
    cursor_.descend(std::move(directory));
    frames_.push_back({.name = entry.name,
                       .path_size = path_.size(),
                       .status = entry.status,
                       .widened = widened});
    HUTCH_LET(listing, list(entry, options_.by_name));
    frames_.back().remaining = std::move(listing);
    return visitor_.enter(entry);
  }

  Result<void> leave() {
    HUTCH_LET(directory, cursor_.ascend());
    const Frame frame = std::move(frames_.back());
    frames_.pop_back();
    path_.resize(frame.path_size);
    auto left = visitor_.leave({.parent = cursor_.fd(),
                                .name = frame.name.c_str(),
                                .path = path_,
                                .status = frame.status,
                                .fd = directory.get()});
    if (frame.widened) {
      restore_mode(directory.get(), frame.status);
    }
    return left;
  }

  TreeVisitor& visitor_;
  const WalkOptions& options_;
  DirectoryCursor cursor_;
  std::vector<Frame> frames_;
  std::string path_;
};

}  // namespace

Result<void> walk_tree(const std::filesystem::path& root, TreeVisitor& visitor,
                       const WalkOptions& options) {
  return Walk{visitor, options}.run(root);
}

Failure entry_failure(std::string_view verb, const TreeEntry& entry) {
  const int cause = errno;
  const std::string_view path = entry.is_root() ? entry.name : entry.path;
  return system_failure(cause, fmt::format("Cannot {} {}", verb, quoted_path(path)));
}

}  // namespace hutch::storage
