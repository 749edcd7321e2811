#include <cstdint>
#include <map>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/templates/digest.hpp>

namespace hutch::storage {
namespace {

class TreeHasher final : public TreeVisitor {
 public:
  explicit TreeHasher(const std::stop_token& stop) : stop_(stop) {}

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
    add_field("owner", fmt::format("{}:{}", entry.status.st_uid, entry.status.st_gid));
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
    for (off_t offset = 0; offset < file.status.st_size;) {
      HUTCH_LET(extent, next_extent(file, offset));
      add_field("extent", fmt::format("{}-{}", extent.begin, extent.end));
      HUTCH_TRY(read_extent(file, extent, [&](std::string_view bytes) -> Result<void> {
        hash_.add(bytes);
        if (stop_.stop_requested()) {
          return fail(Errc::cancelled, "The import was cancelled");
        }
        return {};
      }));
      offset = extent.end;
    }
    return {};
  }

  const std::stop_token& stop_;
  Sha256 hash_;
  std::map<FileId, std::size_t> linked_;
};

}  // namespace

void Sha256::add(std::string_view bytes) {
  if (!bytes.empty()) {
    sha256_update(&context_, bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
  }
}

std::string Sha256::finish() {
  std::string digest(SHA256_DIGEST_SIZE, '\0');
  sha256_digest(&context_, digest.size(), reinterpret_cast<std::uint8_t*>(digest.data()));
  return to_hex(digest);
}

std::string sha256_of(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.finish();
}

Result<std::string> tree_digest(const std::filesystem::path& tree, const std::stop_token& stop) {
  TreeHasher hasher{stop};
  HUTCH_TRY(walk_tree(tree, hasher, {.stop = stop, .open_files = true, .by_name = true}));
  // An image's layer is known by the digest of a tar file, whose bytes anyone can choose. Marking
  // this one keeps such a file from standing in for a tree.
  return "t" + hasher.finish();
}

}  // namespace hutch::storage
