#include <chrono>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/template_cache.hpp>
#include <hutch/storage/templates/step_cache.hpp>

namespace hutch::storage {
namespace {

/// How long a step that no template has stays after its last use.
constexpr Duration unused_step_lifetime = std::chrono::days{7};

/// The most finished work that a build loses if it is killed.
constexpr Duration most_unsaved_work = std::chrono::seconds{10};

}  // namespace

// The same step makes another layer with other ids on the host.
std::string StepCache::entry_key(const std::string& key) const {
  const Owner first = change_.ids().on_host({.user = 1, .group = 1});
  return fmt::format("step {}:{} {}", first.user, first.group, key);
}

std::optional<std::filesystem::path> StepCache::find(const std::string& key) const {
  if (const auto found = unsaved_.find(key); found != unsaved_.end()) {
    return found->second;
  }
  const auto entry = find_cache_entry(change_.layout(), entry_key(key));
  return entry && !entry->layers.empty() ? std::optional{entry->layers.front()} : std::nullopt;
}

Result<std::filesystem::path> StepCache::add(const std::string& key, const Fill& fill) {
  HUTCH_LET(draft, change_.layers().draft());
  HUTCH_TRY(fill(draft->path()));
  HUTCH_LET(layer, as_every_owner([&] { return change_.layers().add_unsynced(draft->path()); }));
  unsaved_[key] = layer;
  if (Deadline::clock::now() - saved_at_ > most_unsaved_work) {
    HUTCH_TRY(save());
  }
  return layer;
}

Result<void> StepCache::save() {
  if (unsaved_.empty()) {
    return {};
  }
  HUTCH_TRY(sync_file_system(change_.layout().layers()));
  for (const auto& [key, layer] : unsaved_) {
    HUTCH_TRY(write_cache_entry(change_.layout(), entry_key(key),
                                {.layers = {layer}, .keep_for = unused_step_lifetime}));
  }
  unsaved_.clear();
  saved_at_ = Deadline::clock::now();
  return {};
}

}  // namespace hutch::storage
