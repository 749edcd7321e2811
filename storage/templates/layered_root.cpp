#include <cerrno>
#include <set>
#include <system_error>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/ownership.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/templates/layered_root.hpp>

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;

constexpr int max_symlinks = 40;
constexpr std::size_t max_depth = 256;

Waypoint look_up(const std::vector<fs::path>& parents, std::string name) {
  Waypoint found{.name = std::move(name)};
  for (const fs::path& parent : parents) {
    fs::path place = parent / found.name;
    struct stat status {};
    if (::lstat(place.c_str(), &status) != 0) {
      continue;
    }
    const bool is_directory = S_ISDIR(status.st_mode);
    if (is_whiteout(status) || (found.mode != 0 && !is_directory)) {
      break;
    }
    if (found.mode == 0) {
      found.mode = status.st_mode;
      found.owner = owner_of(status);
    }
    found.places.push_back(std::move(place));
    if (!is_directory || is_opaque(found.places.back())) {
      break;
    }
  }
  return found;
}

}  // namespace

Result<std::vector<Waypoint>> LayeredRoot::resolve(std::string_view path) const {
  std::vector<Waypoint> way;
  /// The next name comes last.
  std::vector<std::string> ahead;
  const auto put_ahead = [&](std::string_view more) {
    const auto names = path_names(more);
    ahead.insert(ahead.end(), names.rbegin(), names.rend());
  };
  put_ahead(path);
  for (int symlinks = 0; !ahead.empty();) {
    std::string name = std::move(ahead.back());
    ahead.pop_back();
    if (symlinks > max_symlinks || way.size() > max_depth || name.find('\0') != std::string::npos ||
        (!way.empty() && way.back().mode != 0 && !S_ISDIR(way.back().mode))) {
      return fail(Errc::invalid_argument, "The path {} leads nowhere in it", quoted_path(path));
    }
    if (name == "..") {
      way.resize(way.empty() ? 0 : way.size() - 1);
      continue;
    }
    Waypoint next = look_up(way.empty() ? roots_ : way.back().places, std::move(name));
    if (!S_ISLNK(next.mode)) {
      way.push_back(std::move(next));
      continue;
    }
    ++symlinks;
    std::error_code ignored;
    const fs::path target = fs::read_symlink(next.places.front(), ignored);
    if (target.is_absolute()) {
      way.clear();
    }
    put_ahead(target.native());
  }
  return way;
}

Waypoint LayeredRoot::child(const Waypoint& directory, std::string name) {
  return look_up(directory.places, std::move(name));
}

Result<std::vector<Waypoint>> LayeredRoot::children(const Waypoint& directory) {
  std::set<std::string> names;
  for (const fs::path& place : directory.places) {
    HUTCH_LET(listed, list_directory(place));
    names.insert(listed.begin(), listed.end());
  }
  std::vector<Waypoint> found;
  for (const std::string& name : names) {
    errno = 0;
    if (Waypoint entry = child(directory, name); entry.mode != 0) {
      found.push_back(std::move(entry));
    } else if (errno == EACCES || errno == ENAMETOOLONG) {
      return path_failure("read", directory.places.front() / name);
    }
  }
  return found;
}

std::optional<fs::path> LayeredRoot::find_file(std::string_view path) const {
  const auto way = resolve(path);
  if (!way || way->empty() || !S_ISREG(way->back().mode)) {
    return std::nullopt;
  }
  return way->back().places.front();
}

}  // namespace hutch::storage
