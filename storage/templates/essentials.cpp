#include <fcntl.h>

#include <array>
#include <map>
#include <system_error>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/templates/essentials.hpp>
#include <hutch/storage/templates/layered_root.hpp>

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;

/// Images leave /etc/hosts empty, for the container engine to fill.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> essential_files{{
    {"/etc/hosts", "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"},
    {"/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"},
    {"/etc/group", "root:x:0:\n"},
}};

class Essentials {
 public:
  Essentials(const TemplateInfo& info, fs::path layer)
      : root_(info.layers), layer_(std::move(layer)) {}

  Result<void> need_directory(std::string_view path) {
    HUTCH_LET(way, root_.resolve(path));
    if (way.empty() || S_ISDIR(way.back().mode)) {
      return {};
    }
    if (way.back().mode != 0) {
      return fail(Errc::invalid_argument, "Its {} is not a directory", quoted_path(path));
    }
    HUTCH_TRY(make_directories(way));
    return {};
  }

  Result<void> need_file(std::string_view path, std::string_view content) {
    auto way = root_.resolve(path);
    if (!way || way->empty() || !is_lacking(way->back())) {
      return {};
    }
    const std::string name = way->back().name;
    way->pop_back();
    HUTCH_LET(directory, make_directories(*way));
    modes_[directory / name] = 0644;
    return write_small_file(directory / name, content, false);
  }

  /// Gives each entry its mode and owner, and a fixed time, so that templates share this layer.
  Result<bool> finish() const {
    for (auto made = modes_.rbegin(); made != modes_.rend(); ++made) {
      const Fd entry{::open(made->first.c_str(), O_RDONLY | O_CLOEXEC)};
      const Finish finish{.owner = sandbox_owner(), .mode = made->second, .modified = {}};
      if (!entry || !apply(finish, entry.get())) {
        return path_failure("write", made->first);
      }
    }
    return !modes_.empty();
  }

 private:
  static bool is_lacking(const Waypoint& file) {
    std::error_code ignored;
    return file.mode == 0 || (S_ISREG(file.mode) && fs::file_size(file.places[0], ignored) == 0);
  }

  /// A directory that lower layers have keeps its mode, as the top layer's is the one that shows.
  Result<fs::path> make_directories(const std::vector<Waypoint>& way) {
    fs::path directory = layer_;
    for (const Waypoint& step : way) {
      directory /= step.name;
      HUTCH_TRY(make_directory(directory));
      modes_[directory] = step.mode != 0 ? step.mode : 0755;
    }
    return directory;
  }

  LayeredRoot root_;
  fs::path layer_;
  std::map<fs::path, mode_t> modes_;
};

}  // namespace

Result<bool> write_essentials(const TemplateInfo& info, const fs::path& layer) {
  Essentials essentials{info, layer};
  for (const std::string_view path : {"/dev", "/proc", "/tmp"}) {
    HUTCH_TRY(essentials.need_directory(path));
  }
  HUTCH_TRY(essentials.need_directory(info.user.home));
  HUTCH_TRY(essentials.need_directory(info.working_directory));
  for (const auto& [path, content] : essential_files) {
    HUTCH_TRY(essentials.need_file(path, content));
  }
  return essentials.finish();
}

}  // namespace hutch::storage
