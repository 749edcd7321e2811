#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include <hutch/storage/owner.hpp>
#include <hutch/storage/template_layout.hpp>

// A sandbox's tree names the version of the template that it lies over, and so does every copy of
// that tree. A directory of templates knows only which directories may hold such trees, and looks
// into them before it removes an old version. So there is no count for a crash to falsify.

namespace hutch::storage {

/// The version that a tree is bound to, or an empty text if it is not bound. The tree may come from
/// a hostile archive.
Result<std::string> bound_version(const std::filesystem::path& tree);

/// Binds a tree that is not bound yet. The link belongs to `owner`, if given.
Result<void> bind_tree(const std::filesystem::path& tree, const std::string& version,
                       std::optional<Owner> owner);

/// Notes that a state directory, or a shared directory of checkpoints, may hold bound trees.
/// Returns the note, which is removed some time after that directory is.
Result<std::filesystem::path> note_user(const TemplateLayout& layout,
                                        const std::filesystem::path& directory);

/// Removes the notes of the directories that are gone.
void forget_missing_users(const TemplateLayout& layout);

/// The versions that the trees in the noted directories are bound to.
Result<std::set<std::string>> needed_versions(const TemplateLayout& layout);

}  // namespace hutch::storage
