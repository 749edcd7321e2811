#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/posix/mount_table.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch {
namespace {

namespace fs = std::filesystem;

/// The kernel writes a space, tab, newline or backslash as a backslash and three octal digits.
std::string unescape(std::string_view field) {
  std::string text;
  for (std::size_t at = 0; at < field.size(); ++at) {
    if (field[at] == '\\' && at + 3 < field.size()) {
      const auto digit = [&](std::size_t offset) { return field[at + offset] - '0'; };
      text += static_cast<char>(digit(1) * 64 + digit(2) * 8 + digit(3));
      at += 3;
    } else {
      text += field[at];
    }
  }
  return text;
}

}  // namespace

MountTable parse_mount_table(std::string_view text) {
  constexpr std::ptrdiff_t fixed_fields = 6;
  MountTable table;
  for (const auto line : split_fields(text, "\n")) {
    const auto fields = split_fields(line, " ");
    const auto dash = std::find(fields.begin(), fields.end(), "-");
    // The source, between the type and the options, may be empty.
    if (dash - fields.begin() >= fixed_fields && fields.end() - dash >= 3) {
      table.push_back({.device = std::string{fields[2]},
                       .root = unescape(fields[3]),
                       .point = unescape(fields[4]),
                       .type = std::string{dash[1]},
                       .options = std::string{fields.back()}});
    }
  }
  return table;
}

Result<MountTable> read_mount_table() {
  HUTCH_LET(text, read_kernel_file("/proc/self/mountinfo"));
  return parse_mount_table(text);
}

fs::path normal_path(const fs::path& path) {
  const auto normal = ("/" / path.relative_path()).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

std::optional<fs::path> rebase(const fs::path& path, const fs::path& from, const fs::path& to) {
  auto [unmatched, rest] = std::mismatch(from.begin(), from.end(), path.begin(), path.end());
  if (unmatched != from.end()) {
    return std::nullopt;
  }
  fs::path moved = to;
  for (; rest != path.end(); ++rest) {
    moved /= *rest;
  }
  return moved;
}

bool lies_within(const fs::path& path, const fs::path& directory) {
  return rebase(path, directory, {}).has_value();
}

}  // namespace hutch
