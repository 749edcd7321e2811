#include <algorithm>
#include <array>
#include <vector>

#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/file_service/server/path_patterns.hpp>
#include <hutch/providers/parts/file_service/server/pending_file.hpp>
#include <hutch/providers/parts/file_service/server/tree_walk.hpp>
#include <hutch/providers/parts/file_service/server/wire.hpp>

namespace hutch::file_server {
namespace {

/// The most text of ignore files, and the most memory for names, that a walk holds at one time.
constexpr std::size_t max_ignore_bytes = std::size_t{1} << 20;
constexpr std::size_t max_held_name_bytes = std::size_t{64} << 20;

constexpr std::array<std::string_view, 4> version_control{".git", ".hg", ".jj", ".svn"};

class TreeWalk {
 public:
  TreeWalk(WalkedTree& tree, const WalkOptions& options, WalkVisitor& visitor,
           const KeepGoing& keep_going)
      : tree_(tree), options_(options), visitor_(visitor), callers_will_(keep_going) {}

  Outcome<LeftOut> run(const std::string& path) {
    const auto type = resolve(path);
    HUTCH_PASS(type);
    if (*type == FileType::directory) {
      HUTCH_PASS(walk_directory());
    } else if (*type == FileType::file && options_.contents) {
      const auto directory = directory_at(names_.size() - 1);
      HUTCH_PASS(check_readable(join(directory, names_.back())));
      tree_.offer({.directory = directory, .name = names_.back()}, keep_going_);
    } else {
      return fault(options_.contents ? not_regular : ENOTDIR);
    }
    tree_.finish(left_out_, keep_going_);
    if (cancelled_) {
      return fault(ECANCELED);
    }
    return left_out_;
  }

 private:
  struct Name {
    std::string text{};
    FileType type = FileType::file;
  };

  /// A directory that the walk is in, or one above its path.
  struct Folder {
    PathPatterns ignored;
    /// The rules of the directories above a repository's top do not hold in it.
    bool is_repository = false;
    std::string directory{};
    std::string path{};
    /// The names that are still to be visited, the last first.
    std::vector<Name> names{};
    /// What this directory and those above it hold.
    std::size_t ignore_bytes = 0;
    std::size_t name_bytes = 0;
  };

  bool goes_on() {
    cancelled_ = cancelled_ || !callers_will_();
    timed_out_ = timed_out_ || Deadline::clock::now() >= deadline_;
    left_out_.incomplete = left_out_.incomplete || timed_out_;
    return !cancelled_ && !timed_out_;
  }

  void pass_over(Fault fault) {
    cancelled_ = cancelled_ || fault == ECANCELED;
    left_out_.unreadable += fault == ENOENT || fault == ENOTDIR ? 0 : 1;
  }

  std::string directory_at(std::size_t depth) const {
    std::string directory = "/";
    for (std::size_t index = 0; index < depth; ++index) {
      directory = join(directory, names_[index]);
    }
    return directory;
  }

  Outcome<void> check_readable(const std::string& file) {
    const auto read = tree_.read(file, 0);
    return read || read.error() == too_large_to_read ? Outcome<void>{} : fault(read.error());
  }

  /// Sets `names_` to the path without symlinks, since ignore files apply to where a file really
  /// is.
  Outcome<FileType> resolve(const std::string& path) {
    constexpr int max_links = 40;
    std::vector<std::string> ahead;
    const auto put_ahead = [&](std::string_view more) {
      const auto names = split_fields(more, "/");
      ahead.insert(ahead.end(), names.rbegin(), names.rend());
    };
    put_ahead(path);
    auto type = FileType::directory;
    for (int links = 0; !ahead.empty();) {
      auto name = std::move(ahead.back());
      ahead.pop_back();
      if (type != FileType::directory || links > max_links) {
        return fault(links > max_links ? ELOOP : ENOTDIR);
      }
      if (!callers_will_()) {
        return fault(ECANCELED);
      }
      if (name == "." || name == "..") {
        names_.resize(names_.size() - (name == ".." && !names_.empty() ? 1 : 0));
        continue;
      }
      const auto info = tree_.describe(directory_at(names_.size()), name);
      HUTCH_PASS(info);
      if (info->type == FileType::symlink) {
        ++links;
        names_.resize(info->symlink_target.starts_with('/') ? 0 : names_.size());
        put_ahead(info->symlink_target);
      } else {
        type = info->type;
        names_.push_back(std::move(name));
      }
    }
    return type;
  }

  /// Follows a file that names a directory after `label`. Without such a file it gives `otherwise`.
  std::string follow(const std::string& directory, std::string_view file, std::string_view label,
                     std::string otherwise) {
    const auto text = tree_.read(join(directory, file), max_path_bytes).value_or("");
    if (text.empty() || !text.starts_with(label)) {
      return otherwise;
    }
    const auto named = trim(std::string_view{text}.substr(label.size()));
    return named.starts_with('/') ? std::string{named} : join(directory, named);
  }

  void read_ignore_file(Folder& folder, const std::string& path) {
    if (const auto text = tree_.read(path, max_ignore_bytes - folder.ignore_bytes)) {
      folder.ignore_bytes += text->size();
      folder.ignored.add_file(*text);
    } else {
      pass_over(text.error());
    }
  }

  void read_rules(Folder& folder, bool has_ignore_file) {
    if (folder.is_repository) {
      // In a linked work tree or a submodule, .git is a file that names the directory.
      const auto git = follow(folder.directory, ".git", "gitdir:", join(folder.directory, ".git"));
      read_ignore_file(folder, join(follow(git, "commondir", "", git), "info/exclude"));
    }
    if (has_ignore_file) {
      read_ignore_file(folder, join(folder.directory, ".gitignore"));
    }
  }

  Folder new_folder(std::size_t depth, std::string directory) const {
    return {.ignored = PathPatterns{depth},
            .directory = std::move(directory),
            .ignore_bytes = folders_.empty() ? 0 : folders_.back().ignore_bytes,
            .name_bytes = folders_.empty() ? 0 : folders_.back().name_bytes};
  }

  bool is_ignored(const PatternSubject& subject) const {
    for (auto folder = folders_.rbegin(); folder != folders_.rend(); ++folder) {
      const auto verdict =
          folder->ignored.empty() ? std::nullopt : folder->ignored.verdict(subject, keep_going_);
      if (verdict || folder->is_repository) {
        return verdict.value_or(false);
      }
    }
    return false;
  }

  /// Takes up the rules of the directories above the walk's own, as far as the repository's top.
  void read_rules_above() {
    const auto is_top = [&](std::size_t depth) {
      return tree_.describe(directory_at(depth), ".git").has_value();
    };
    auto top = names_.size();
    while (top > 0 && goes_on() && !is_top(top)) {
      --top;
    }
    for (auto depth = top; depth < names_.size() && goes_on(); ++depth) {
      auto folder = new_folder(depth, directory_at(depth));
      folder.is_repository = depth == top && is_top(depth);
      read_rules(folder, true);
      folders_.push_back(std::move(folder));
      // Whoever names an ignored directory wants to see what is in it.
      if (is_ignored({.names = std::span{names_}.first(depth + 1), .is_directory = true})) {
        folders_.clear();
      }
    }
  }

  /// Enters the directory that `names_` holds.
  Outcome<void> enter(std::string directory, std::string path) {
    auto folder = new_folder(names_.size(), std::move(directory));
    folder.path = std::move(path);
    bool has_ignore_file = false;
    HUTCH_PASS(tree_.list(folder.directory, [&](std::string_view name, FileType type) {
      folder.name_bytes += sizeof(Name) + name.size();
      if (folder.name_bytes > max_held_name_bytes) {
        left_out_.incomplete = true;
        return false;
      }
      folder.is_repository = folder.is_repository || name == ".git";
      has_ignore_file = has_ignore_file || (name == ".gitignore" && type == FileType::file);
      if (!is_temporary(name)) {
        folder.names.push_back({std::string{name}, type});
      }
      return folder.names.size() % 1024 != 0 || goes_on();
    }));
    std::ranges::sort(folder.names, std::greater{}, &Name::text);
    if (!options_.include_ignored) {
      read_rules(folder, has_ignore_file);
    }
    folders_.push_back(std::move(folder));
    return {};
  }

  Outcome<void> walk_directory() {
    const auto depth = names_.size();
    PathPatterns wanted{depth};
    PathPatterns unwanted{depth};
    for (const std::string_view glob : options_.globs) {
      glob.starts_with('!') ? unwanted.add(glob.substr(1)) : wanted.add(glob);
    }
    if (!options_.include_ignored) {
      read_rules_above();
    }
    const auto above = folders_.size();
    HUTCH_PASS(enter(directory_at(depth), ""));
    while (folders_.size() > above && goes_on()) {
      auto& folder = folders_.back();
      if (folder.names.empty()) {
        folders_.pop_back();
        continue;
      }
      const auto level = folders_.size() - above;
      const auto type = folder.names.back().type;
      names_.resize(depth + level);
      names_.back() = std::move(folder.names.back().text);
      folder.names.pop_back();
      const PatternSubject subject{.names = names_, .is_directory = type == FileType::directory};
      if (unwanted.verdict(subject, keep_going_)) {
        continue;
      }
      const bool is_wanted = wanted.empty() || wanted.verdict(subject, keep_going_);
      if (!is_wanted && !subject.is_directory) {
        continue;
      }
      if (is_ignored(subject)) {
        ++left_out_.ignored;
        continue;
      }
      const WalkedEntry entry{folder.directory, names_.back(), join(folder.path, names_.back()),
                              type};
      // A match that was cut short gave no verdict, so the entry may be an ignored one.
      if (cancelled_ || timed_out_ || (is_wanted && !visit(entry))) {
        break;
      }
      if (subject.is_directory && level != options_.depth &&
          std::ranges::count(version_control, entry.name) == 0) {
        enter(join(entry.directory, entry.name), entry.path).or_else([&](Fault fault) {
          pass_over(fault);
        });
      }
    }
    return {};
  }

  bool visit(const WalkedEntry& entry) {
    if (entry.path.size() > max_path_bytes) {
      pass_over(ENAMETOOLONG);
      return true;
    }
    if (options_.contents) {
      return entry.type != FileType::file || tree_.offer(entry, keep_going_);
    }
    auto info = tree_.describe(entry.directory, entry.name);
    if (!info) {
      pass_over(info.error());
      return true;
    }
    info->path = entry.path;
    return visitor_.entry(*info);
  }

  WalkedTree& tree_;
  const WalkOptions& options_;
  WalkVisitor& visitor_;
  const KeepGoing& callers_will_;
  const KeepGoing keep_going_ = [this] { return goes_on(); };
  const Deadline deadline_ = Deadline::clock::now() + options_.time_limit;
  /// The names of the current entry's path, from the root.
  std::vector<std::string> names_;
  std::vector<Folder> folders_;
  LeftOut left_out_;
  bool cancelled_ = false;
  bool timed_out_ = false;
};

}  // namespace

Outcome<LeftOut> walk_tree(WalkedTree& tree, const std::string& path, const WalkOptions& options,
                           WalkVisitor& visitor, const KeepGoing& keep_going) {
  HUTCH_PASS(check_path(path));
  return TreeWalk{tree, options, visitor, keep_going}.run(path);
}

bool is_utf16(std::string_view start) {
  using namespace std::string_view_literals;
  return (start.starts_with("\xFF\xFE") && !start.starts_with("\xFF\xFE\0\0"sv)) ||
         start.starts_with("\xFE\xFF");
}

bool is_binary(std::string_view start) {
  return start.substr(0, 8000).find('\0') != std::string_view::npos && !is_utf16(start);
}

}  // namespace hutch::file_server
