#include <fcntl.h>

#include <cstdio>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/templates/digest.hpp>
#include <hutch/storage/templates/layer_store.hpp>

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;

/// Every layer's path must fit in one page of mount options, so names take 128 bits of a digest.
constexpr std::size_t layer_name_size = 32;

/// An ordinary user cannot rename a directory that is closed to writing.
Result<void> prepare_root(const fs::path& tree) {
  if (!apply({.owner = sandbox_owner(), .mode = 0755}, AT_FDCWD, tree.c_str())) {
    return path_failure("set the owner and mode of", tree);
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<ScratchDirectory>> LayerStore::draft() const {
  fs::path directory = layout_.drafts() / make_uid();
  HUTCH_TRY(make_directory(directory));
  return std::make_unique<ScratchDirectory>(std::move(directory));
}

fs::path LayerStore::place_of(std::string_view digest) const {
  return layout_.layers() / digest.substr(0, layer_name_size);
}

std::optional<fs::path> LayerStore::find(std::string_view digest) const {
  fs::path place = place_of(digest);
  return ::access(place.c_str(), F_OK) == 0 ? std::optional{std::move(place)} : std::nullopt;
}

Result<fs::path> LayerStore::add(const fs::path& tree, std::string_view digest) const {
  if (auto present = find(digest)) {
    return *present;
  }
  HUTCH_TRY(prepare_root(tree));
  HUTCH_TRY(make_directory(layout_.layers()));
  // After a power cut, a half-written layer would pass for the real one in every later import.
  HUTCH_TRY(sync_file_system(tree));
  fs::path place = place_of(digest);
  if (::renameat2(AT_FDCWD, tree.c_str(), AT_FDCWD, place.c_str(), RENAME_NOREPLACE) != 0 &&
      errno != EEXIST) {
    return path_failure("add the layer", place);
  }
  HUTCH_TRY(sync_directory(layout_.layers()));
  return place;
}

Result<fs::path> LayerStore::add_tree(const fs::path& tree, const std::stop_token& stop) const {
  HUTCH_TRY(prepare_root(tree));
  HUTCH_LET(digest, tree_digest(tree, stop));
  return add(tree, digest);
}

}  // namespace hutch::storage
