#include <fcntl.h>
#include <unistd.h>

#include <system_error>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/templates/layer_writer.hpp>

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> with_top(std::vector<fs::path> layers, const fs::path& top) {
  layers.push_back(top);
  return layers;
}

}  // namespace

LayerWriter::LayerWriter(const LayerStore& store, std::vector<fs::path> layers,
                         const fs::path& layer, std::stop_token stop)
    : ids_(store.ids()),
      placer_(store.placer()),
      layer_(layer),
      root_(with_top(std::move(layers), layer)),
      stop_(std::move(stop)) {}

// Each name on the resolved way becomes a real directory, and none is ever replaced. So no symlink
// of a source or of the image lies on a path that is written to on the host.
Result<void> LayerWriter::enter(const std::string& path, Owner owner) {
  if (path == current_.path) {
    return {};
  }
  HUTCH_LET(way, root_.resolve(path));
  fs::path place = layer_;
  for (const Waypoint& step : way) {
    if (step.mode != 0 && !S_ISDIR(step.mode)) {
      return fail(Errc::invalid_argument, "{} is not a directory", quoted_path(path));
    }
    place /= step.name;
    // The top layer's directory is the one that shows, so it is made like the lower one.
    const Finish finish = step.mode != 0 ? Finish{.owner = step.owner, .mode = step.mode}
                                         : Finish{.owner = ids_.on_host(owner), .mode = 0755};
    if (directories_.emplace(place, finish).second && ::mkdir(place.c_str(), S_IRWXU) != 0) {
      return system_failure(errno, "Cannot make " + quoted_path(path));
    }
  }
  current_ = {.path = path, .place = place, .lower = way.empty() ? root_.top() : way.back()};
  return {};
}

Result<void> LayerWriter::make_directory(const std::string& path, Owner owner,
                                         std::optional<mode_t> mode) {
  HUTCH_TRY(enter(path, owner));
  if (mode && current_.place != layer_) {
    directories_[current_.place].mode = *mode;
  }
  return {};
}

Result<void> LayerWriter::copy(const CopySource& source, const CopyTarget& target) {
  copies_.clear();
  if (!source.is_directory()) {
    return copy_alone(source, target);
  }
  const Owner owner = target.owner.value_or(Owner{});
  for (const SourceEntry& entry : source.entries) {
    const fs::path path = target.path + '/' + entry.path;
    if (!S_ISDIR(entry.status.st_mode)) {
      HUTCH_TRY(enter(path.parent_path(), owner));
      HUTCH_TRY(place(entry, path.filename(), target));
      continue;
    }
    HUTCH_TRY(enter(path, owner));
    if (!entry.path.empty() && current_.place != layer_) {
      directories_[current_.place] = finish_of(entry, target);
    }
  }
  return {};
}

Result<void> LayerWriter::copy_alone(const CopySource& file, const CopyTarget& target) {
  HUTCH_LET(way, root_.resolve(target.path));
  std::string directory = target.path;
  std::string name = file.name;
  if (!target.path.ends_with('/') && !way.empty() && !S_ISDIR(way.back().mode)) {
    name = way.back().name;
    way.pop_back();
    directory = "/";
    for (const Waypoint& step : way) {
      directory += step.name + '/';
    }
  }
  HUTCH_TRY(enter(directory, target.owner.value_or(Owner{})));
  return place(file.entries.front(), name, target);
}

Finish LayerWriter::finish_of(const SourceEntry& entry, const CopyTarget& target) {
  const Owner own = target.keeps_owners ? ids_.slots(owner_of(entry.status)) : Owner{};
  const mode_t mode = entry.status.st_mode;
  const Ownership given = placer_.place(target.owner.value_or(own),
                                        target.mode ? (mode & S_IFMT) | *target.mode : mode);
  return {.owner = given.owner, .mode = given.mode, .modified = entry.status.st_mtim};
}

Result<void> LayerWriter::place(const SourceEntry& entry, const std::string& name,
                                const CopyTarget& target) {
  const fs::path copy = current_.place / name;
  const std::string shown = quoted_path("/" + copy.lexically_relative(layer_).native());
  const auto check = [&](bool succeeded) -> Result<void> {
    const int cause = errno;
    return succeeded ? Result<void>{} : system_failure(cause, "Cannot write " + shown);
  };
  if (directories_.contains(copy) || S_ISDIR(LayeredRoot::child(current_.lower, name).mode)) {
    return fail(Errc::invalid_argument, "{} is a directory, which a file cannot replace", shown);
  }
  HUTCH_TRY(check(::unlink(copy.c_str()) == 0 || errno == ENOENT));
  if (const auto replaced = originals_.extract(copy)) {
    copies_.erase(replaced.mapped());
  }

  const Finish finish = finish_of(entry, target);
  if (S_ISLNK(entry.status.st_mode)) {
    std::error_code ignored;
    HUTCH_TRY(check(::symlink(fs::read_symlink(entry.place, ignored).c_str(), copy.c_str()) == 0));
    return check(apply(finish, AT_FDCWD, copy.c_str()));
  }
  if (!S_ISREG(entry.status.st_mode)) {
    return check(::mkfifo(copy.c_str(), 0) == 0 && apply(finish, AT_FDCWD, copy.c_str()));
  }
  if (entry.status.st_nlink > 1) {
    const auto [first, is_new] = copies_.emplace(file_id(entry.status), copy);
    if (!is_new) {
      return check(::link(first->second.c_str(), copy.c_str()) == 0);
    }
    originals_.emplace(copy, first->first);
  }
  return write_file(entry, copy, finish);
}

Result<void> LayerWriter::write_file(const SourceEntry& file, const fs::path& copy,
                                     const Finish& finish) const {
  const auto check = [&](bool succeeded) {
    return succeeded ? Result<void>{} : path_failure("copy", file.place);
  };
  const Fd written{
      ::open(copy.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  HUTCH_TRY(check(written && ::ftruncate(written.get(), file.status.st_size) == 0));
  const auto write_piece = [&](std::string_view bytes, off_t offset) {
    return check(write_at(written.get(), bytes, offset));
  };
  HUTCH_TRY(read_source_file(file, write_piece, stop_));
  return check(apply(finish, written.get()));
}

Result<void> LayerWriter::finish() const {
  for (auto made = directories_.rbegin(); made != directories_.rend(); ++made) {
    const Fd directory = open_directory(AT_FDCWD, made->first.c_str());
    if (!directory || !apply(made->second, directory.get())) {
      return path_failure("write", made->first);
    }
  }
  return {};
}

}  // namespace hutch::storage
