#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/stack_cursor.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::storage {
namespace {

bool has_opaque_mark(int directory) {
  char mark = 0;
  return ::fgetxattr(directory, opaque_attribute, &mark, 1) == 1 && mark == 'y';
}

Result<std::optional<EntryStatus>> status_at(int parent, const char* name) {
  EntryStatus status;
  if (read_status(parent, name, status)) {
    return status;
  }
  if (has_vanished()) {
    return std::nullopt;
  }
  return entry_failure("read", {.name = name});
}

}  // namespace

StackCursor::~StackCursor() {
  while (!levels_.empty()) {
    std::ignore = ascend();
  }
}

Result<bool> StackCursor::open_part(std::size_t layer, const char* name,
                                    const EntryStatus& status) {
  DirectoryCursor& cursor = cursors_[layer];
  constexpr mode_t access = S_IRUSR | S_IXUSR;
  const bool widened = needs_widening(status, access);
  Fd directory =
      widened ? open_widened(cursor.fd(), name, status, access) : open_directory(cursor.fd(), name);
  if (!directory) {
    return has_vanished() ? Result<bool>{false} : entry_failure("read", {.name = name});
  }
  cursor.descend(std::move(directory));
  levels_.back().parts.push_back({.layer = layer, .status = status, .widened = widened});
  return true;
}

Result<void> StackCursor::enter_root() {
  levels_.emplace_back();
  for (std::size_t layer = stack_.size(); layer-- > 0;) {
    const char* path = stack_[layer].path.c_str();
    HUTCH_LET(status, status_at(AT_FDCWD, path));
    if (status && S_ISDIR(status->st_mode)) {
      HUTCH_TRY(open_part(layer, path, *status));
    }
  }
  return {};
}

Result<void> StackCursor::descend(const std::string& name) {
  const std::vector<std::size_t> outer = layers();
  const bool at_root = levels_.size() == 1;
  levels_.push_back(
      {.sealed = is_sealed(),
       .in_private_layer = at_root ? name == private_layer_name : in_private_layer()});
  Level& level = levels_.back();
  for (const std::size_t layer : outer) {
    HUTCH_LET(status, status_at(cursors_[layer].fd(), name.c_str()));
    if (!status || status->mount_point) {
      continue;
    }
    level.opaque = !S_ISDIR(status->st_mode);
    if (!level.opaque) {
      HUTCH_LET(opened, open_part(layer, name.c_str(), *status));
      level.opaque = opened && !is_plain(layer) && has_opaque_mark(cursors_[layer].fd());
    }
    if (level.opaque) {
      level.sealed = true;
      break;
    }
  }
  return {};
}

Result<void> StackCursor::ascend() {
  const Level level = std::move(levels_.back());
  levels_.pop_back();
  Result<void> outcome;
  for (const Part& part : level.parts) {
    const auto left = cursors_[part.layer].ascend();
    if (part.widened) {
      restore_mode(left ? left->get() : -1, part.status);
    }
    if (!left) {
      outcome = Failure{left.error()};
    }
  }
  return outcome;
}

Result<std::vector<std::string>> StackCursor::names(std::size_t lowest) const {
  std::vector<std::string> names;
  for (const Part& part : levels_.back().parts) {
    if (part.layer < lowest) {
      break;
    }
    const TreeEntry directory{.name = stack_[part.layer].path.c_str(),
                              .fd = cursors_[part.layer].fd()};
    HUTCH_LET(listing, list_entries(directory, /*by_name=*/true));
    for (auto& [number, name] : listing) {
      names.push_back(std::move(name));
    }
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Result<std::optional<StackCursor::Found>> StackCursor::find(const std::string& name) const {
  for (const Part& part : levels_.back().parts) {
    const int parent = cursors_[part.layer].fd();
    HUTCH_LET(status, status_at(parent, name.c_str()));
    if (status && !status->mount_point) {
      return Found{.layer = part.layer, .parent = parent, .status = *status};
    }
  }
  return std::nullopt;
}

std::vector<std::size_t> StackCursor::layers() const {
  std::vector<std::size_t> layers;
  for (const Part& part : levels_.back().parts) {
    layers.push_back(part.layer);
  }
  return layers;
}

std::optional<StackCursor::Found> StackCursor::top() const {
  if (levels_.back().parts.empty()) {
    return std::nullopt;
  }
  const Part& part = levels_.back().parts.front();
  return Found{.layer = part.layer, .parent = cursors_[part.layer].fd(), .status = part.status};
}

bool StackCursor::is_plain(std::size_t layer) const {
  const TreeForm form = stack_[layer].form;
  return form == TreeForm::plain || (form == TreeForm::whole && !in_private_layer());
}

}  // namespace hutch::storage
