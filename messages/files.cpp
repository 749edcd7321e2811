#include <hutch/messages/files.hpp>
#include <hutch/messages/names.hpp>

namespace hutch {
namespace {

constexpr auto type_names = enum_names<FileType::file>("file", "directory", "symlink", "other");

constexpr auto change_names =
    enum_names<FileChange::created>("created", "written", "removed", "renamed", "mode_changed");

}  // namespace

std::string_view to_string(FileType type) {
  return type_names.name(type);
}

std::optional<FileType> parse_file_type(std::string_view name) {
  return type_names.parse(name);
}

std::string_view to_string(FileChange change) {
  return change_names.name(change);
}

}  // namespace hutch
