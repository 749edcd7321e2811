#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <hutch/storage/owner.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::storage {

/// The file that describes a template. A sandbox holds a shared lock on it.
struct Manifest {
  TemplateInfo info{};
  /// Such a template serves set-up commands only, and is removed after a crash.
  bool provisional = false;
  /// For a template with owners: the `HostIds::subordinate` that its layers were stored with.
  Owner subordinate{};
};

/// Where things lie in a directory of templates.
class TemplateLayout {
 public:
  /// Takes the default directory if `directory` is empty.
  static Result<TemplateLayout> at(const std::filesystem::path& directory);

  const std::filesystem::path& root() const { return root_; }
  std::filesystem::path manifests() const { return root_ / "manifests"; }
  std::filesystem::path layers() const { return root_ / "layers"; }
  std::filesystem::path drafts() const { return root_ / "drafts"; }
  std::filesystem::path lock() const { return root_ / "templates.lock"; }

  /// The path of a template's manifest. Refuses a name that no template can have.
  Result<std::filesystem::path> manifest(std::string_view name) const;

  static std::string encode(const Manifest& manifest);
  Result<Manifest> decode(std::string_view bytes, const std::filesystem::path& file) const;

  /// The error for a template that is not there.
  Failure missing(std::string_view name) const;

 private:
  explicit TemplateLayout(std::filesystem::path root) : root_(std::move(root)) {}

  std::filesystem::path root_;
};

}  // namespace hutch::storage
