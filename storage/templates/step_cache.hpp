#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include <hutch/messages/time.hpp>
#include <hutch/storage/templates/template_change.hpp>

namespace hutch::storage {

/// The layers that the steps of builds have made. A key holds all that its layer depends on.
///
/// A new layer has a name that no other had, so one that is half on disk after a power cut is
/// referred to by nothing, and is removed. Its entry is written by `save`, once it is whole.
class StepCache {
 public:
  /// Fills an empty directory, or renames another to it.
  using Fill = std::function<Result<void>(const std::filesystem::path&)>;

  explicit StepCache(const TemplateChange& change) : change_(change) {}

  std::optional<std::filesystem::path> find(const std::string& key) const;

  /// Makes the layer for a key, in place of any that it has.
  Result<std::filesystem::path> add(const std::string& key, const Fill& fill);

  /// Waits until the new layers are on disk, and shows them to other builds.
  Result<void> save();

 private:
  std::string entry_key(const std::string& key) const;

  const TemplateChange& change_;
  std::map<std::string, std::filesystem::path> unsaved_;
  Deadline saved_at_ = Deadline::clock::now();
};

}  // namespace hutch::storage
