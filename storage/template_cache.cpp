#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/record.hpp>
#include <hutch/storage/sha256.hpp>
#include <hutch/storage/template_cache.hpp>

namespace hutch::storage {
namespace {

constexpr RecordFormat cache_entry_format{.kind = "template-cache", .version = 1};
constexpr const char* cache_entry_name = "entry";

}  // namespace

std::filesystem::path cache_folder(const TemplateLayout& layout, std::string_view key) {
  return layout.cache() / sha256_of(key);
}

Result<void> write_cache_entry(const TemplateLayout& layout, std::string_view key,
                               const CacheEntry& entry) {
  Record record;
  for (const auto& layer : entry.layers) {
    record.add("layer", layer.filename().native());
  }
  record.add("data", entry.data);
  record.add_number("seconds", std::chrono::ceil<std::chrono::seconds>(entry.keep_for).count());
  record.add("version", entry.version);
  const auto file = cache_folder(layout, key) / cache_entry_name;
  const auto draft = layout.drafts() / make_uid();
  HUTCH_TRY(make_directory(file.parent_path()));
  HUTCH_TRY(make_directory(layout.drafts()));
  HUTCH_TRY(write_small_file(draft, record.encode(cache_entry_format), false));
  if (std::rename(draft.c_str(), file.c_str()) != 0) {
    return path_failure("write", file);
  }
  return {};
}

std::optional<CacheEntry> find_cache_entry(const TemplateLayout& layout, std::string_view key) {
  const auto folder = cache_folder(layout, key);
  auto stored = read_cache_folder(layout, folder);
  const auto is_stored = [](const auto& layer) { return ::access(layer.c_str(), F_OK) == 0; };
  if (!stored || !std::ranges::all_of(stored->entry.layers, is_stored)) {
    return std::nullopt;
  }
  ::utimensat(AT_FDCWD, (folder / cache_entry_name).c_str(), nullptr, 0);
  return std::move(stored->entry);
}

Result<StoredCacheEntry> read_cache_folder(const TemplateLayout& layout,
                                           const std::filesystem::path& folder) {
  const auto file = folder / cache_entry_name;
  struct stat status {};
  if (::stat(file.c_str(), &status) != 0) {
    return path_failure("read", file);
  }
  HUTCH_LET(bytes, read_small_file(file));
  HUTCH_LET(record, Record::decode(bytes, cache_entry_format, file.native()));
  CacheEntry entry{.data = record.text("data"),
                   .keep_for = std::chrono::seconds{record.number("seconds").value_or(0)},
                   .version = record.text("version")};
  for (const std::string& layer : record.list("layer")) {
    entry.layers.push_back(layout.layers() / layer);
  }
  return StoredCacheEntry{.entry = std::move(entry),
                          .used_at = Time{std::chrono::seconds{status.st_mtim.tv_sec}}};
}

}  // namespace hutch::storage
