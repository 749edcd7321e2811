#include <hutch/messages/files.hpp>
#include <hutch/messages/names.hpp>

namespace hutch {

std::string_view to_string(FileType type) {
  return enum_names<FileType::file>("file", "directory", "symlink", "other").name(type);
}

std::string_view to_string(FileChange change) {
  return enum_names<FileChange::created>("created", "written", "removed", "renamed", "mode_changed")
      .name(change);
}

}  // namespace hutch
