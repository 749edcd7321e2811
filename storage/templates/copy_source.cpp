#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <system_error>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/templates/copy_source.hpp>

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;

Result<void> check_copy_goes_on(const std::stop_token& stop) {
  if (stop.stop_requested()) {
    return fail(Errc::cancelled, "The build was cancelled");
  }
  return {};
}

std::string joined(const std::string& directory, const std::string& name) {
  return directory.empty() ? name : directory + '/' + name;
}

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

class SourceFinder {
 public:
  SourceFinder(const LayeredRoot& root, const IgnoreRules& ignored, const std::stop_token& stop)
      : root_(root), ignored_(ignored), stop_(stop) {}

  /// The paths that a pattern may stand for.
  Result<std::vector<std::string>> expand(std::string_view pattern) const {
    std::vector<std::string> paths{""};
    for (const std::string& part : path_names(pattern)) {
      std::vector<std::string> longer;
      for (const std::string& path : paths) {
        HUTCH_LET(names, names_in(path, part));
        for (const std::string& name : names) {
          longer.push_back(joined(path, name));
        }
      }
      paths = std::move(longer);
    }
    return paths;
  }

  /// It has no entries if nothing is there, or if all that is there is ignored.
  Result<CopySource> collect(const std::string& path) const {
    CopySource source{.name = fs::path{path}.filename()};
    const auto way = root_.resolve(path);
    if (!way || (!way->empty() && way->back().mode == 0) || is_hidden(path)) {
      return source;
    }
    std::string real_path;
    for (const Waypoint& step : *way) {
      real_path = joined(real_path, step.name);
    }
    HUTCH_TRY(add(way->empty() ? root_.top() : way->back(), real_path, "", source.entries));
    return source;
  }

 private:
  bool is_hidden(const std::string& path) const {
    return ignored_.ignores(path) && !ignored_.may_keep_within(path);
  }

  Result<std::vector<std::string>> names_in(const std::string& path,
                                            const std::string& pattern) const {
    if (!has_wildcard(pattern)) {
      return std::vector{pattern};
    }
    std::vector<std::string> names;
    const auto way = root_.resolve(path);
    if (!way || (!way->empty() && !S_ISDIR(way->back().mode))) {
      return names;
    }
    HUTCH_LET(children, LayeredRoot::children(way->empty() ? root_.top() : way->back()));
    for (Waypoint& child : children) {
      if (child.name == pattern || matches_name(pattern, child.name)) {
        names.push_back(std::move(child.name));
      }
    }
    return names;
  }

  /// The length of a path on the host bounds the depth of this.
  Result<void> add(const Waypoint& found, const std::string& real_path, const std::string& path,
                   std::vector<SourceEntry>& entries) const {
    HUTCH_TRY(check_copy_goes_on(stop_));
    const bool is_ignored = ignored_.ignores(real_path);
    if (is_ignored && (!S_ISDIR(found.mode) || !ignored_.may_keep_within(real_path))) {
      return {};
    }
    SourceEntry entry{.path = path, .place = found.places.front()};
    if (::lstat(entry.place.c_str(), &entry.status) != 0) {
      return path_failure("read", entry.place);
    }
    if (S_ISSOCK(found.mode) || S_ISCHR(found.mode) || S_ISBLK(found.mode)) {
      return {};
    }
    entries.push_back(std::move(entry));
    if (!S_ISDIR(found.mode)) {
      return {};
    }
    const std::size_t count = entries.size();
    HUTCH_LET(children, LayeredRoot::children(found));
    for (const Waypoint& child : children) {
      HUTCH_TRY(add(child, joined(real_path, child.name), joined(path, child.name), entries));
    }
    if (is_ignored && entries.size() == count) {
      entries.pop_back();
    }
    return {};
  }

  const LayeredRoot& root_;
  const IgnoreRules& ignored_;
  const std::stop_token& stop_;
};

bool is_unchanged(int fd, const struct stat& before) {
  struct stat now {};
  return ::fstat(fd, &now) == 0 && file_id(now) == file_id(before) &&
         now.st_size == before.st_size && now.st_mtim.tv_sec == before.st_mtim.tv_sec &&
         now.st_mtim.tv_nsec == before.st_mtim.tv_nsec;
}

}  // namespace

Result<std::vector<CopySource>> find_sources(const LayeredRoot& root, std::string_view pattern,
                                             const IgnoreRules& ignored,
                                             const std::stop_token& stop) {
  const SourceFinder finder{root, ignored, stop};
  HUTCH_LET(paths, finder.expand(pattern));
  std::vector<CopySource> sources;
  for (const std::string& path : paths) {
    HUTCH_LET(source, finder.collect(path));
    if (!source.entries.empty()) {
      sources.push_back(std::move(source));
    }
  }
  if (sources.empty() && !has_wildcard(pattern)) {
    return fail(Errc::not_found, "The source {} {}", quoted_path(pattern),
                ignored.ignores(pattern) ? "is left out by .dockerignore" : "is not there");
  }
  return sources;
}

Result<void> read_source_file(const SourceEntry& file,
                              const std::function<Result<void>(std::string_view, off_t)>& receive,
                              const std::stop_token& stop) {
  // Someone may have put a symlink or a FIFO in its way since it was found.
  open_how how{};
  how.flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
  how.resolve = RESOLVE_NO_SYMLINKS;
  const Fd opened{
      static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, file.place.c_str(), &how, sizeof how))};
  if (!opened) {
    return path_failure("read", file.place);
  }
  const TreeEntry entry{.path = file.place.native(), .status = {file.status}, .fd = opened.get()};
  for (off_t offset = 0; offset < file.status.st_size && is_unchanged(entry.fd, file.status);) {
    HUTCH_LET(extent, next_extent(entry, offset));
    offset = extent.begin;
    HUTCH_TRY(read_extent(entry, extent, [&](std::string_view bytes) {
      const off_t begin = std::exchange(offset, offset + static_cast<off_t>(bytes.size()));
      return check_copy_goes_on(stop).and_then([&] { return receive(bytes, begin); });
    }));
    offset = extent.end;
  }
  if (!is_unchanged(entry.fd, file.status)) {
    return fail(Errc::invalid_argument, "{} changed during the build",
                quoted_path(file.place.native()));
  }
  return {};
}

Result<void> hash_source(const CopySource& source, Sha256& hash, const std::stop_token& stop) {
  hash.add(fmt::format("source {:x} {} ", source.name.size(), source.name));
  for (const SourceEntry& entry : source.entries) {
    Sha256 content;
    if (S_ISREG(entry.status.st_mode)) {
      content.add(fmt::format("{} ", entry.status.st_size));
      const auto add_piece = [&](std::string_view bytes, off_t offset) {
        content.add(fmt::format("{} {} ", offset, bytes.size()));
        content.add(bytes);
        return Result<void>{};
      };
      HUTCH_TRY(read_source_file(entry, add_piece, stop));
    } else if (std::error_code ignored; S_ISLNK(entry.status.st_mode)) {
      content.add(fs::read_symlink(entry.place, ignored).native());
    }
    hash.add(fmt::format("{} {} {} {} ", entry.path.size(), entry.path, entry.status.st_mode,
                         content.finish()));
  }
  return {};
}

}  // namespace hutch::storage
