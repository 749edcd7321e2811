#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/storage/template_layout.hpp>

// What builds and pulls remember, in the directory of templates. Use it while a `TemplateChange`
// lives, so that nothing is removed meanwhile.

namespace hutch::storage {

/// An entry keeps its layers and its files. It stays for as long as any of these holds:
///
/// - `keep_for` has not passed since it was written or read, and nobody has pruned the templates;
/// - a template of its `version` is stored;
/// - it has layers, and stored templates have them all.
struct CacheEntry {
  /// They are in the layer store.
  std::vector<std::filesystem::path> layers{};
  /// The writer's own bytes.
  std::string data{};
  Duration keep_for{};
  std::string version{};
};

/// The folder of the entry with this key, which is any text. The writer may make it and put files
/// of its own there, under other names than `entry`. They go with the entry, or when the last
/// change ends if there is none.
std::filesystem::path cache_folder(const TemplateLayout& layout, std::string_view key);

/// Makes or replaces an entry. A power cut may lose it.
Result<void> write_cache_entry(const TemplateLayout& layout, std::string_view key,
                               const CacheEntry& entry);

/// Nothing if there is none, or if it is damaged or lacks a layer. Its `keep_for` begins anew.
std::optional<CacheEntry> find_cache_entry(const TemplateLayout& layout, std::string_view key);

struct StoredCacheEntry {
  CacheEntry entry{};
  Time used_at{};
};

/// Reads the entry in a folder, which does not count as a use.
Result<StoredCacheEntry> read_cache_folder(const TemplateLayout& layout,
                                           const std::filesystem::path& folder);

}  // namespace hutch::storage
