#include <fcntl.h>

#include <algorithm>
#include <map>
#include <span>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/archive/extract.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch::storage {
namespace {

using Names = std::vector<std::string>;

/// What an entry counts as on disk, besides its content.
constexpr std::uint64_t entry_bytes = 4096;

constexpr std::string_view whiteout_prefix = ".wh.";
constexpr std::string_view opaque_name = ".wh..wh..opq";

/// Directories stay open to their owner until every member is in place.
class DirectoryFinisher final : public TreeVisitor {
 public:
  /// `implied` applies to a directory that no member of the archive describes.
  explicit DirectoryFinisher(const Finish& implied) : implied_(implied) {}

  void set(int directory, const Finish& finish) {
    struct stat status {};
    if (::fstat(directory, &status) == 0) {
      finishes_[file_id(status)] = finish;
    }
  }

  const Finish& implied() const { return implied_; }

  Result<void> leave(const TreeEntry& directory) override {
    const auto found = finishes_.find(file_id(directory.status));
    if (!apply(found != finishes_.end() ? found->second : implied(), directory.fd)) {
      return entry_failure("extract", directory);
    }
    return {};
  }

 private:
  Finish implied_;
  std::map<FileId, Finish> finishes_;
};

class Extractor {
 public:
  Extractor(TarReader& reader, SizeLimit& limit, const ExtractOptions& options)
      : reader_(reader),
        limit_(limit),
        options_(options),
        directories_(finish_as({}, S_IFDIR | 0755)) {}

  Result<void> run(const std::filesystem::path& directory) {
    root_ = open_directory(AT_FDCWD, directory.c_str());
    if (!root_) {
      return path_failure("extract into", directory);
    }
    cursor_.descend(open_directory(root_.get(), "."));
    while (true) {
      HUTCH_LET(next, reader_.next());
      if (!next) {
        return walk_tree(directory, directories_, {});
      }
      member_ = std::move(*next);
      HUTCH_TRY(place_member());
    }
  }

 private:
  Failure refuse(std::string_view reason) const {
    return fail(Errc::invalid_argument, "Its member {} {}", quoted_path(member_.path), reason);
  }

  Result<void> check(bool succeeded) const {
    const int cause = errno;
    if (succeeded) {
      return {};
    }
    return system_failure(cause, fmt::format("Cannot extract {}", quoted_path(member_.path)));
  }

  Result<Names> split(std::string_view path) const {
    if (path.size() > max_archive_path_bytes) {
      return refuse("has too long a path");
    }
    Names names = path_names(path);
    if (std::find(names.begin(), names.end(), "..") != names.end()) {
      return refuse("reaches outside with '..'");
    }
    if (options_.folder.empty()) {
      return names;
    }
    if (names.empty() || names.front() != options_.folder) {
      return refuse(fmt::format("reaches outside '{}'", options_.folder));
    }
    names.erase(names.begin());
    return names;
  }

  Result<void> place_member() {
    HUTCH_LET(names, split(member_.path));
    if (S_ISDIR(member_.mode) && member_.hard_link_target.empty()) {
      return place_directory(names);
    }
    if (names.empty()) {
      return refuse("would replace the root");
    }
    const std::string name = std::move(names.back());
    names.pop_back();
    HUTCH_TRY(go_to(names));
    HUTCH_TRY(limit_.count_stored(entry_bytes));
    if (options_.whiteouts == Whiteouts::oci && name.starts_with(whiteout_prefix)) {
      return place_whiteout(name);
    }
    if (!member_.hard_link_target.empty()) {
      return place_hard_link(name);
    }
    return S_ISREG(member_.mode) ? place_file(name) : place_node(name);
  }

  /// Moves the cursor to a directory, making those that are missing on the way.
  Result<void> go_to(std::span<const std::string> names) {
    const auto parting = std::mismatch(here_.begin(), here_.end(), names.begin(), names.end());
    const auto shared = static_cast<std::size_t>(parting.first - here_.begin());
    for (; here_.size() > shared; here_.pop_back()) {
      HUTCH_TRY(cursor_.ascend());
    }
    for (const std::string& name : names.subspan(shared)) {
      HUTCH_TRY(descend(name));
    }
    return {};
  }

  Result<void> descend(const std::string& name) {
    const auto present = status_of(name);
    // In an image, a whiteout is for the lower layers only, so a directory may take its place.
    const bool hides = present && is_whiteout(*present);
    if (present && !S_ISDIR(present->st_mode) && !hides) {
      return refuse("lies beneath a symlink or a file");
    }
    if (!present || hides) {
      HUTCH_TRY(limit_.count_stored(entry_bytes));
      HUTCH_TRY(clear(name));
      HUTCH_TRY(check(::mkdirat(cursor_.fd(), name.c_str(), S_IRWXU) == 0));
    }
    Fd directory = open_directory(cursor_.fd(), name.c_str());
    HUTCH_TRY(check(directory && (!hides || mark_opaque(directory.get()))));
    if (!present || hides) {
      directories_.set(directory.get(), directories_.implied());
    }
    cursor_.descend(std::move(directory));
    here_.push_back(name);
    return {};
  }

  std::optional<struct stat> status_of(const std::string& name) const {
    struct stat status {};
    if (::fstatat(cursor_.fd(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      return std::nullopt;
    }
    return status;
  }

  /// A later member replaces an earlier one of the same name.
  Result<void> clear(const std::string& name) const {
    if (::unlinkat(cursor_.fd(), name.c_str(), 0) == 0 || errno == ENOENT) {
      return {};
    }
    return errno == EISDIR ? remove_tree(descriptor_path(cursor_.fd(), name)) : check(false);
  }

  static bool mark_opaque(int directory) {
    return write_attribute(directory, opaque_attribute, "y");
  }

  Finish finish_as(Owner slots, mode_t mode) const {
    if (options_.owners == nullptr) {
      return {.mode = without_setuid(mode)};
    }
    const Ownership given = options_.owners->place(slots, mode);
    return {.owner = given.owner, .mode = given.mode};
  }

  Finish finish() const {
    Finish finish = finish_as(member_.owner, member_.mode);
    finish.modified = member_.modified;
    return finish;
  }

  Result<void> write_attributes(int fd) const {
    for (const auto& [name, value] : member_.attributes) {
      if (options_.whiteouts == Whiteouts::overlay || !name.starts_with("user.overlay.")) {
        HUTCH_TRY(check(write_attribute(fd, name, value)));
      }
    }
    return {};
  }

  Result<void> place_directory(const Names& names) {
    if (names.empty()) {
      member_.owner = {};
    } else {
      HUTCH_TRY(go_to(std::span{names}.first(names.size() - 1)));
      const auto present = status_of(names.back());
      if (present && !S_ISDIR(present->st_mode) && !is_whiteout(*present)) {
        HUTCH_TRY(clear(names.back()));
      }
    }
    HUTCH_TRY(go_to(names));
    directories_.set(cursor_.fd(), finish());
    return write_attributes(cursor_.fd());
  }

  Result<void> place_whiteout(const std::string& name) {
    if (name == opaque_name) {
      return check(mark_opaque(cursor_.fd()));
    }
    const std::string hidden = name.substr(whiteout_prefix.size());
    if (hidden.empty() || hidden == "." || hidden == "..") {
      return refuse("is a whiteout for no file");
    }
    if (const Fd directory = open_directory(cursor_.fd(), hidden.c_str())) {
      return check(mark_opaque(directory.get()));
    }
    return check(::mknodat(cursor_.fd(), hidden.c_str(), S_IFCHR, 0) == 0 || errno == EEXIST);
  }

  Result<void> place_hard_link(const std::string& name) {
    HUTCH_LET(names, split(member_.hard_link_target));
    Names own = here_;
    own.push_back(name);
    // tar writes a file that it was given twice as a link to itself.
    if (names == own) {
      return {};
    }
    HUTCH_TRY(clear(name));
    Fd parent = open_directory(root_.get(), ".");
    for (std::size_t index = 0; parent && index + 1 < names.size(); ++index) {
      parent = open_directory(parent.get(), names[index].c_str());
    }
    const char* target = names.empty() ? "." : names.back().c_str();
    const bool linked =
        parent && ::linkat(parent.get(), target, cursor_.fd(), name.c_str(), 0) == 0;
    if (!linked && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EPERM)) {
      return refuse("is a hard link to no file of the archive");
    }
    return check(linked);
  }

  Result<void> place_file(const std::string& name) {
    HUTCH_TRY(clear(name));
    constexpr int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    const Fd file{::openat(cursor_.fd(), name.c_str(), flags, S_IRUSR | S_IWUSR)};
    HUTCH_TRY(check(static_cast<bool>(file)));
    HUTCH_TRY(write_content(file.get()));
    HUTCH_TRY(write_attributes(file.get()));
    return check(apply(finish(), file.get()));
  }

  Result<void> write_content(int file) {
    off_t end = 0;
    while (true) {
      HUTCH_LET(block, reader_.read());
      if (!block) {
        return check(end >= member_.size || ::ftruncate(file, member_.size) == 0);
      }
      // However few bytes follow a hole, they take a block.
      HUTCH_TRY(
          limit_.count_stored(block->bytes.size() + (block->offset != end ? entry_bytes : 0)));
      HUTCH_TRY(check(write_at(file, block->bytes, block->offset)));
      end = block->offset + static_cast<off_t>(block->bytes.size());
    }
  }

  Result<void> place_node(const std::string& name) {
    const mode_t type = member_.mode & S_IFMT;
    const bool whiteout =
        type == S_IFCHR && member_.device == 0 && options_.whiteouts == Whiteouts::overlay;
    if (type != S_IFLNK && type != S_IFIFO && !whiteout) {
      return {};
    }
    HUTCH_TRY(clear(name));
    const int made = type == S_IFLNK
                         ? ::symlinkat(member_.symlink_target.c_str(), cursor_.fd(), name.c_str())
                         : ::mknodat(cursor_.fd(), name.c_str(), type, 0);
    return check(made == 0 && apply(finish(), cursor_.fd(), name.c_str()));
  }

  TarReader& reader_;
  SizeLimit& limit_;
  const ExtractOptions& options_;
  DirectoryFinisher directories_;
  Fd root_;
  DirectoryCursor cursor_;
  /// The way from the root to the cursor.
  Names here_;
  TarEntry member_;
};

}  // namespace

Result<void> extract(TarReader& reader, const std::filesystem::path& directory, SizeLimit& limit,
                     const ExtractOptions& options) {
  return as_every_owner([&] { return Extractor{reader, limit, options}.run(directory); });
}

}  // namespace hutch::storage
