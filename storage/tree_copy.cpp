#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/ownership.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch {
namespace {

using storage::TreeEntry;

/// How much is copied between two looks at the stop token.
constexpr off_t chunk_bytes = off_t{8} << 20;

/// Keeps a spare link to each copy that has more names to come. Linking to the first name instead
/// would fail once that lies too deep, or in a directory that has been given a forbidding mode.
class SpareLinks {
 public:
  bool has(const TreeEntry& entry) const { return spares_.contains(file_id(entry.status)); }

  /// Keeps a link to the copy of `entry` in `parent`.
  bool keep(const TreeEntry& entry, int parent, int root) {
    if (!directory_ && ::mkdirat(root, name_.c_str(), S_IRWXU) == 0) {
      directory_ = storage::open_directory(root, name_.c_str());
    }
    const Spare& spare = spares_[file_id(entry.status)] = {.name = std::to_string(++count_),
                                                           .to_come = entry.status.st_nlink - 1};
    return directory_ && ::linkat(parent, entry.name, directory_.get(), spare.name.c_str(), 0) == 0;
  }

  /// Gives that copy its next name. The last takes the spare's place, so no link is one too many.
  bool link(const TreeEntry& entry, int parent) {
    const auto found = spares_.find(file_id(entry.status));
    const std::string name = found->second.name;
    if (--found->second.to_come > 0) {
      return ::linkat(directory_.get(), name.c_str(), parent, entry.name, 0) == 0;
    }
    spares_.erase(found);
    return ::renameat(directory_.get(), name.c_str(), parent, entry.name) == 0;
  }

  Result<void> discard(const std::filesystem::path& root) const {
    return directory_ ? remove_tree(root / name_) : Result<void>{};
  }

 private:
  struct Spare {
    std::string name{};
    nlink_t to_come = 0;
  };

  std::string name_ = ".links-" + make_uid();
  Fd directory_;
  std::map<storage::FileId, Spare> spares_;
  std::uint64_t count_ = 0;
};

class Copier final : public storage::TreeVisitor {
 public:
  Copier(const std::filesystem::path& to, const CopyOptions& options)
      : to_(to), options_(options) {}

  Result<void> open_root() {
    if (::mkdir(to_.c_str(), S_IRWXU) == 0 || errno == EEXIST) {
      root_ = storage::open_directory(AT_FDCWD, to_.c_str());
    }
    struct stat status {};
    if (!root_ || ::fstat(root_.get(), &status) != 0) {
      return storage::path_failure("make", to_);
    }
    root_id_ = storage::file_id(status);
    return {};
  }

  Result<void> enter(const TreeEntry& directory) override {
    if (file_id(directory.status) == root_id_) {
      return fail(Errc::invalid_argument, "Cannot copy a directory into itself, at {}",
                  storage::quoted_path(to_.native()));
    }
    if (!directory.is_root() && ::mkdirat(cursor_.fd(), directory.name, S_IRWXU) != 0) {
      return entry_failure("copy", directory);
    }
    Fd copy = directory.is_root() ? storage::open_directory(root_.get(), ".")
                                  : storage::open_directory(cursor_.fd(), directory.name);
    if (!copy) {
      return entry_failure("copy", directory);
    }
    cursor_.descend(std::move(copy));
    return copy_attributes(directory, cursor_.fd());
  }

  Result<void> leave(const TreeEntry& directory) override {
    if (directory.is_root()) {
      HUTCH_TRY(links_.discard(to_));
    }
    HUTCH_LET(copy, cursor_.ascend());
    return finish(directory, copy.get());
  }

  Result<void> visit(const TreeEntry& entry) override {
    const mode_t mode = entry.status.st_mode;
    if (entry.is_root()) {
      errno = ENOTDIR;
      return entry_failure("copy", entry);
    }
    if (entry.status.mount_point) {
      return S_ISDIR(mode) ? copy_as_empty(entry) : Result<void>{};
    }
    if (S_ISBLK(mode) || (S_ISCHR(mode) && !is_whiteout(entry.status))) {
      return {};
    }
    const bool linked = entry.status.st_nlink > 1;
    if (linked && links_.has(entry)) {
      return check(links_.link(entry, cursor_.fd()), entry);
    }
    HUTCH_TRY(S_ISREG(mode) ? copy_file(entry) : copy_node(entry));
    return check(!linked || links_.keep(entry, cursor_.fd(), root_.get()), entry);
  }

 private:
  static Result<void> check(bool succeeded, const TreeEntry& entry) {
    return succeeded ? Result<void>{} : entry_failure("copy", entry);
  }

  Result<Ownership> ownership_of(const TreeEntry& entry) const {
    if (options_.ownership) {
      return options_.ownership(entry);
    }
    const Owner original = storage::owner_of(entry.status);
    if (caller_.user == 0 || original == caller_) {
      return storage::given_to(original, entry.status);
    }
    HUTCH_LET(ids, host_ids());
    return storage::given_to(ids->on_host(ids->slots(original)), entry.status);
  }

  /// `copy` is a descriptor, or a directory and a name in it.
  template <class... Place>
  Result<void> finish(const TreeEntry& entry, Place... copy) const {
    HUTCH_LET(given, ownership_of(entry));
    const storage::Finish finish{
        .owner = given.owner == caller_ ? std::nullopt : std::optional{given.owner},
        .mode = given.mode,
        .accessed = entry.status.st_atim,
        .modified = entry.status.st_mtim};
    return check(apply(finish, copy...), entry);
  }

  static Result<void> copy_attributes(const TreeEntry& entry, int copy) {
    HUTCH_LET(attributes, read_attributes(entry));
    for (const auto& [name, value] : attributes) {
      HUTCH_TRY(check(storage::write_attribute(copy, name, value), entry));
    }
    return {};
  }

  Result<void> copy_as_empty(const TreeEntry& entry) const {
    HUTCH_TRY(check(::mkdirat(cursor_.fd(), entry.name, S_IRWXU) == 0, entry));
    return finish(entry, cursor_.fd(), entry.name);
  }

  Result<void> copy_node(const TreeEntry& entry) const {
    if (S_ISLNK(entry.status.st_mode)) {
      HUTCH_LET(target, read_link(entry));
      HUTCH_TRY(check(::symlinkat(target.c_str(), cursor_.fd(), entry.name) == 0, entry));
    } else {
      const mode_t type = entry.status.st_mode & S_IFMT;
      HUTCH_TRY(check(::mknodat(cursor_.fd(), entry.name, type, 0) == 0, entry));
    }
    return finish(entry, cursor_.fd(), entry.name);
  }

  Result<void> copy_file(const TreeEntry& file) {
    constexpr int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    const Fd copy{::openat(cursor_.fd(), file.name, flags, S_IRUSR | S_IWUSR)};
    HUTCH_TRY(check(static_cast<bool>(copy), file));
    if (const off_t size = file.status.st_size; size > 0) {
      HUTCH_TRY(clone(file, copy.get()) ? report(size) : copy_content(file, copy.get()));
    }
    HUTCH_TRY(copy_attributes(file, copy.get()));
    return finish(file, copy.get());
  }

  bool clone(const TreeEntry& file, int copy) {
    if (!can_clone_) {
      return false;
    }
    if (::ioctl(copy, FICLONE, file.fd) != 0) {
      can_clone_ = errno != EOPNOTSUPP && errno != EXDEV && errno != ENOTTY;
      return false;
    }
    return true;
  }

  Result<void> copy_content(const TreeEntry& file, int copy) {
    for (off_t offset = 0; offset < file.status.st_size;) {
      HUTCH_LET(extent, next_extent(file, offset));
      if (extent.begin == extent.end) {
        return check(::ftruncate(copy, file.status.st_size) == 0, file);
      }
      for (offset = extent.begin; offset < extent.end;) {
        if (options_.stop.stop_requested()) {
          return fail(Errc::cancelled, "The copy was cancelled");
        }
        const auto size = static_cast<std::size_t>(std::min(extent.end - offset, chunk_bytes));
        const ssize_t copied =
            retry_interrupted([&] { return copy_range(file.fd, copy, offset, size); });
        if (copied <= 0) {
          // Nothing copied means that the file has shrunk meanwhile.
          return check(copied == 0, file);
        }
        offset += copied;
        HUTCH_TRY(report(copied));
      }
    }
    return {};
  }

  ssize_t copy_range(int from, int to, off_t offset, std::size_t size) {
    if (can_copy_range_) {
      off_t source = offset;
      off_t target = offset;
      const ssize_t copied = ::copy_file_range(from, &source, to, &target, size, 0);
      if (copied >= 0 || errno == EINTR) {
        return copied;
      }
      // File systems refuse in many ways. A real fault, such as a full disk, will show again.
      can_copy_range_ = false;
    }
    return ::lseek(to, offset, SEEK_SET) < 0 ? -1 : ::sendfile(to, from, &offset, size);
  }

  Result<void> report(off_t bytes) {
    copied_ += static_cast<std::uint64_t>(bytes);
    if (!options_.on_progress) {
      return {};
    }
    return storage::as_caller([&] { return options_.on_progress(copied_); });
  }

  const std::filesystem::path& to_;
  const CopyOptions& options_;
  const Owner caller_{.user = ::geteuid(), .group = ::getegid()};
  Fd root_;
  storage::FileId root_id_;
  storage::DirectoryCursor cursor_;
  SpareLinks links_;
  bool can_clone_ = true;
  bool can_copy_range_ = true;
  std::uint64_t copied_ = 0;
};

}  // namespace

Result<void> copy_tree(const std::filesystem::path& from, const std::filesystem::path& to,
                       const CopyOptions& options) {
  return copy_walked(storage::tree_at(from), to, options);
}

storage::TreeSource storage::tree_at(std::filesystem::path root) {
  return [root = std::move(root)](TreeVisitor& visitor, const WalkOptions& options) {
    return walk_tree(root, visitor, options);
  };
}

Result<void> copy_walked(const storage::TreeSource& from, const std::filesystem::path& to,
                         const CopyOptions& options) {
  return storage::as_every_owner([&]() -> Result<void> {
    Copier copier{to, options};
    HUTCH_TRY(copier.open_root());
    return from(copier, {.stop = options.stop, .open_files = true});
  });
}

}  // namespace hutch
