#include <map>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/ownership.hpp>
#include <hutch/storage/templates/digest.hpp>

namespace hutch::storage {
namespace {

/// Hashes a file's content in blocks and leaves out those that hold only zeros, because file
/// systems differ in which of those are holes.
class BlockHasher {
 public:
  explicit BlockHasher(Sha256& hash) : hash_(hash) {}

  /// Offsets only grow.
  void add(off_t offset, std::string_view bytes) {
    while (!bytes.empty()) {
      if (offset / block_size != number_) {
        finish_block();
        number_ = offset / block_size;
      }
      block_.resize(static_cast<std::size_t>(offset % block_size));
      const std::string_view piece = bytes.substr(0, block_size - block_.size());
      block_ += piece;
      bytes.remove_prefix(piece.size());
      offset += static_cast<off_t>(piece.size());
    }
  }

  void finish_block() {
    if (const std::size_t size = block_.find_last_not_of('\0') + 1; size > 0) {
      hash_.add(fmt::format("block {} {} ", number_, size));
      hash_.add(std::string_view{block_}.substr(0, size));
    }
    block_.clear();
  }

 private:
  static constexpr off_t block_size = 16384;

  Sha256& hash_;
  off_t number_ = 0;
  std::string block_;
};

class TreeHasher final : public TreeVisitor {
 public:
  TreeHasher(const HostIds& ids, const std::stop_token& stop) : ids_(ids), stop_(stop) {}

  Result<void> enter(const TreeEntry& directory) override { return add_header(directory); }

  Result<void> leave(const TreeEntry& /*directory*/) override {
    add_field("leave", "");
    return {};
  }

  Result<void> visit(const TreeEntry& entry) override {
    HUTCH_TRY(add_header(entry));
    if (entry.status.st_nlink > 1) {
      const auto [first, is_new] = linked_.try_emplace(file_id(entry.status), linked_.size());
      add_field("link", std::to_string(first->second));
      if (!is_new) {
        return {};
      }
    }
    if (S_ISLNK(entry.status.st_mode)) {
      HUTCH_LET(target, read_link(entry));
      add_field("target", target);
    }
    return entry.fd >= 0 ? add_content(entry) : Result<void>{};
  }

  std::string finish() { return hash_.finish(); }

 private:
  void add_field(std::string_view key, std::string_view value) {
    hash_.add(fmt::format("{} {} {}", key, value.size(), value));
  }

  Result<void> add_header(const TreeEntry& entry) {
    add_field("name", entry.is_root() ? "" : entry.name);
    add_field("mode", std::to_string(entry.status.st_mode));
    const Owner slots = ids_.slots(owner_of(entry.status));
    add_field("owner", fmt::format("{}:{}", slots.user, slots.group));
    if (entry.fd < 0) {
      return {};
    }
    HUTCH_LET(attributes, read_attributes(entry));
    for (const auto& [name, value] : attributes) {
      add_field("attribute", name);
      add_field("value", value);
    }
    return {};
  }

  Result<void> add_content(const TreeEntry& file) {
    add_field("modified", std::to_string(file.status.st_mtim.tv_sec));
    add_field("size", std::to_string(file.status.st_size));
    BlockHasher blocks{hash_};
    for (off_t offset = 0; offset < file.status.st_size;) {
      HUTCH_LET(extent, next_extent(file, offset));
      offset = extent.begin;
      HUTCH_TRY(read_extent(file, extent, [&](std::string_view bytes) -> Result<void> {
        blocks.add(offset, bytes);
        offset += static_cast<off_t>(bytes.size());
        if (stop_.stop_requested()) {
          return fail(Errc::cancelled, "The import was cancelled");
        }
        return {};
      }));
      offset = extent.end;
    }
    blocks.finish_block();
    return {};
  }

  const HostIds& ids_;
  const std::stop_token& stop_;
  Sha256 hash_;
  std::map<FileId, std::size_t> linked_;
};

}  // namespace

Result<std::string> tree_digest(const std::filesystem::path& tree, const HostIds& ids,
                                const std::stop_token& stop) {
  TreeHasher hasher{ids, stop};
  HUTCH_TRY(walk_tree(tree, hasher, {.stop = stop, .open_files = true, .by_name = true}));
  // An image's layer is known by the digest of a tar file, whose bytes anyone can choose. Marking
  // this one keeps such a file from standing in for a tree.
  return "t" + hasher.finish();
}

}  // namespace hutch::storage
