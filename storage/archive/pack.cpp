#include <algorithm>
#include <map>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/storage/archive/pack.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/path_text.hpp>

namespace hutch::storage {
namespace {

/// Past this many, a file's remaining holes are written as zeros.
constexpr std::size_t max_extents = 65536;

/// A file's data. The last extent reaches the file's end, and is empty if a hole does.
Result<std::vector<Extent>> extents_of(const TreeEntry& file) {
  std::vector<Extent> extents;
  for (off_t offset = 0; offset < file.status.st_size; offset = extents.back().end) {
    HUTCH_LET(extent, next_extent(file, offset));
    extents.push_back(extent);
    if (extents.size() == max_extents) {
      extents.back().end = file.status.st_size;
    }
  }
  return extents;
}

/// The first name of each file with hard links, until its last has been met.
class LinkTable {
 public:
  explicit LinkTable(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  /// The name that the file was first met under. It is empty if that is `name`.
  Result<std::string> meet(const TreeEntry& file, const std::string& name) {
    const auto [found, is_new] =
        files_.try_emplace(file_id(file.status), Linked{name, file.status.st_nlink});
    const std::string first_name = found->second.first_name;
    const std::size_t cost = entry_bytes + first_name.size();
    bytes_ += is_new ? cost : 0;
    if (--found->second.to_come == 0) {
      files_.erase(found);
      bytes_ -= cost;
    }
    if (bytes_ > max_bytes_) {
      return fail(Errc::resource_exhausted,
                  "The names of the files with hard links take more than {}; remove some",
                  format_size(max_bytes_));
    }
    return is_new ? "" : first_name;
  }

 private:
  static constexpr std::size_t entry_bytes = 128;

  struct Linked {
    std::string first_name;
    nlink_t to_come;
  };

  std::size_t max_bytes_;
  std::size_t bytes_ = 0;
  std::map<FileId, Linked> files_;
};

class Packer final : public TreeVisitor {
 public:
  Packer(TarWriter& writer, const std::string& folder, const Watch& watch, std::uint64_t size,
         std::size_t link_table_bytes)
      : writer_(writer), folder_(folder), watch_(watch), size_(size), links_(link_table_bytes) {}

  Result<void> enter(const TreeEntry& directory) override {
    HUTCH_LET(member, describe(directory));
    return writer_.add(member);
  }

  Result<void> visit(const TreeEntry& entry) override {
    const mode_t mode = entry.status.st_mode;
    const bool kept = S_ISREG(mode) || S_ISLNK(mode) || S_ISFIFO(mode) || is_whiteout(entry.status);
    if (!kept || entry.status.mount_point) {
      return {};
    }
    HUTCH_LET(member, describe(entry));
    if (entry.status.st_nlink > 1) {
      HUTCH_LET(first_name, links_.meet(entry, member.path));
      if (!first_name.empty()) {
        member.hard_link_target = std::move(first_name);
        return writer_.add(member);
      }
    }
    if (S_ISLNK(mode)) {
      HUTCH_LET(target, read_link(entry));
      member.symlink_target = std::move(target);
    }
    return S_ISREG(mode) ? add_file(entry, member) : writer_.add(member);
  }

 private:
  Result<TarEntry> describe(const TreeEntry& entry) const {
    TarEntry member{.path = entry.is_root() ? folder_ : fmt::format("{}/{}", folder_, entry.path),
                    .mode = entry.status.st_mode,
                    .modified = entry.status.st_mtim};
    if (member.path.size() >= max_archive_path_bytes) {
      return fail(Errc::invalid_argument, "The path {} is longer than an archive's {} bytes",
                  quoted_path(entry.path), max_archive_path_bytes);
    }
    if (entry.fd >= 0) {
      HUTCH_LET(attributes, read_attributes(entry));
      member.attributes = std::move(attributes);
    }
    return member;
  }

  Result<void> add_file(const TreeEntry& file, TarEntry& member) {
    member.size = file.status.st_size;
    HUTCH_LET(extents, extents_of(file));
    const bool sparse = !extents.empty() && (extents.size() > 1 || extents.front().begin > 0);
    HUTCH_TRY(writer_.add(member, sparse ? extents : std::vector<Extent>{}));
    off_t offset = 0;
    for (const Extent& extent : extents) {
      HUTCH_TRY(add_hole(extent.begin - offset));
      HUTCH_TRY(add_extent(file, extent));
      offset = extent.end;
    }
    return {};
  }

  /// A hole costs the sandbox nothing and may span exabytes, so passing it can be cancelled.
  Result<void> add_hole(off_t size) {
    constexpr off_t slice = off_t{1} << 30;
    for (; size > slice; size -= slice) {
      HUTCH_TRY(writer_.skip(slice));
      HUTCH_TRY(report());
    }
    return writer_.skip(size);
  }

  Result<void> add_extent(const TreeEntry& file, Extent extent) {
    return read_extent(file, extent, [&](std::string_view bytes) -> Result<void> {
      HUTCH_TRY(writer_.write(bytes));
      done_ += bytes.size();
      return report();
    });
  }

  Result<void> report() const { return watch_.report(std::min(done_, size_), size_); }

  TarWriter& writer_;
  const std::string& folder_;
  const Watch& watch_;
  std::uint64_t size_;
  std::uint64_t done_ = 0;
  LinkTable links_;
};

}  // namespace

Result<void> pack_tree(TarWriter& writer, const std::filesystem::path& tree,
                       const std::string& folder, const Watch& watch, std::uint64_t size,
                       std::size_t link_table_bytes) {
  Packer packer{writer, folder, watch, size, link_table_bytes};
  HUTCH_TRY(walk_tree(tree, packer, {.stop = watch.stop, .open_files = true, .by_name = true}));
  return watch.report(size, size);
}

}  // namespace hutch::storage
