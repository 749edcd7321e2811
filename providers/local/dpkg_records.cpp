#include <nettle/md5.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <unordered_set>
#include <utility>
#include <vector>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/local/dpkg_records.hpp>
#include <hutch/providers/local/public_files.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch::local {
namespace {

constexpr std::size_t checksum_length = std::size_t{2} * MD5_DIGEST_SIZE;
constexpr std::string_view etc_prefix = "/etc/";

/// Removes the first line from `text`, and returns it.
std::string_view take_line(std::string_view& text) {
  const auto line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

/// What follows each `marker` in `text`, to the end of its line. The lists of a desktop's packages
/// have a million lines, of which this visits only the few that matter.
std::vector<std::string_view> rests_of_lines(std::string_view text, std::string_view marker) {
  std::vector<std::string_view> rests;
  while (const void* found = ::memmem(text.data(), text.size(), marker.data(), marker.size())) {
    text.remove_prefix(static_cast<const char*>(found) - text.data() + marker.size());
    rests.push_back(text.substr(0, text.find('\n')));
  }
  return rests;
}

/// A record that is missing is empty.
Result<std::string> read_record(const std::filesystem::path& path) {
  HUTCH_LET(file, read_public_file(path));
  return file ? std::move(file->text) : std::string{};
}

void add_shipped_file(ShippedEtc& shipped, std::string_view path, std::string_view checksum) {
  shipped.checksums.emplace(path, checksum);
  // No package need list the directories of a file that ucf installs.
  for (auto end = path.size(); end != std::string_view::npos; end = path.rfind('/')) {
    path = path.substr(0, end);
    shipped.paths.emplace(path);
  }
}

/// In the status file, a conffile's line is " PATH CHECKSUM", and then any flags.
void add_conffiles(ShippedEtc& shipped, std::string_view status) {
  for (const auto field : rests_of_lines(status, "\nConffiles:")) {
    auto rest = status.substr(field.data() + field.size() - status.data());
    take_line(rest);
    while (rest.starts_with(' ')) {
      auto line = take_line(rest).substr(1);
      while (line.ends_with(" obsolete") || line.ends_with(" remove-on-upgrade")) {
        line = line.substr(0, line.rfind(' '));
      }
      if (const auto space = line.rfind(' ');
          line.starts_with(etc_prefix) && space != std::string_view::npos) {
        add_shipped_file(shipped, line.substr(0, space).substr(etc_prefix.size()),
                         line.substr(space + 1));
      }
    }
  }
}

/// A line as md5sum prints it.
struct ChecksumLine {
  std::string_view checksum{};
  std::string_view path{};
};

template <class Visitor>
void for_each_checksum(std::string_view text, Visitor visit) {
  while (!text.empty()) {
    if (const auto line = take_line(text); line.size() > checksum_length + 2) {
      visit(ChecksumLine{.checksum = {line.data(), checksum_length},
                         .path = line.substr(checksum_length + 2)});
    }
  }
}

/// Reads each package's list of paths and list of checksums. It notes the `wanted` originals.
Result<void> add_package_lists(ShippedEtc& shipped, const std::filesystem::path& root,
                               const std::unordered_set<std::string_view>& wanted) {
  const auto folder = root / "var/lib/dpkg/info";
  HUTCH_LET(names, storage::list_directory(folder));
  for (const auto& name : names) {
    if (name.ends_with(".list")) {
      HUTCH_LET(list, read_record(folder / name));
      for (const auto path : rests_of_lines(list, "\n/etc/")) {
        shipped.paths.emplace(path);
      }
    } else if (name.ends_with(".md5sums")) {
      HUTCH_LET(list, read_record(folder / name));
      for_each_checksum(list, [&](const ChecksumLine& line) {
        if (constexpr auto prefix = etc_prefix.substr(1); line.path.starts_with(prefix)) {
          add_shipped_file(shipped, line.path.substr(prefix.size()), line.checksum);
        } else if (wanted.contains(line.checksum)) {
          shipped.originals.try_emplace(std::string{line.checksum}, root / line.path);
        }
      });
    }
  }
  return {};
}

}  // namespace

Result<std::optional<ShippedEtc>> read_dpkg_records(const std::filesystem::path& root) {
  ShippedEtc shipped;
  HUTCH_LET(status, read_record(root / dpkg_status_file));
  add_conffiles(shipped, status);
  // Other systems may have dpkg as a tool, with an empty database.
  if (shipped.checksums.empty()) {
    return std::nullopt;
  }
  HUTCH_LET(installed_by_ucf, read_record(root / "var/lib/ucf/hashfile"));
  std::unordered_set<std::string_view> wanted;
  for (const auto& [path, checksum] : shipped.checksums) {
    wanted.insert(checksum);
  }
  for_each_checksum(installed_by_ucf,
                    [&](const ChecksumLine& line) { wanted.insert(line.checksum); });
  HUTCH_TRY(add_package_lists(shipped, root, wanted));
  // Packages also hand ucf files that they made from the owner's answers, such as a database's
  // password. Those have no original.
  for_each_checksum(installed_by_ucf, [&](const ChecksumLine& line) {
    if (line.path.starts_with(etc_prefix) &&
        shipped.originals.contains(std::string{line.checksum})) {
      add_shipped_file(shipped, line.path.substr(etc_prefix.size()), line.checksum);
    }
  });
  return shipped;
}

std::string dpkg_checksum(std::string_view content) {
  md5_ctx context{};
  md5_init(&context);
  md5_update(&context, content.size(), reinterpret_cast<const std::uint8_t*>(content.data()));
  std::array<char, MD5_DIGEST_SIZE> digest{};
  md5_digest(&context, digest.size(), reinterpret_cast<std::uint8_t*>(digest.data()));
  return to_hex({digest.data(), digest.size()});
}

}  // namespace hutch::local
