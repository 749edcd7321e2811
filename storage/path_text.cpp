#include <algorithm>

#include <fmt/core.h>

#include <hutch/storage/path_text.hpp>

namespace hutch::storage {

std::vector<std::string> path_names(std::string_view path) {
  std::vector<std::string> names;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (!name.empty() && name != ".") {
      names.emplace_back(name);
    }
  }
  return names;
}

std::string quoted_path(std::string_view path) {
  constexpr std::size_t longest = 240;
  const bool cut = path.size() > longest;
  std::string shown{path.substr(cut ? path.size() - longest : 0)};
  // Names come from sandboxes and archives, and messages end up on terminals.
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7f; };
  std::replace_if(shown.begin(), shown.end(), is_control, '?');
  return fmt::format("'{}{}'", cut ? "..." : "", shown);
}

}  // namespace hutch::storage
