#include <hutch/messages/changes.hpp>
#include <hutch/messages/names.hpp>

namespace hutch {

std::string_view to_string(ChangeKind kind) {
  return enum_names<ChangeKind::added>("added", "changed", "removed").name(kind);
}

}  // namespace hutch
