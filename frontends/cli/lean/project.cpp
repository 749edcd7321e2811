#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include <hutch/embed/profiles/spelling.hpp>
#include <hutch/frontends/cli/lean/sandbox_options.hpp>
#include <hutch/frontends/cli/output.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/mount_table.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::cli {
namespace {

namespace fs = std::filesystem;

using Places = std::set<fs::path>;

constexpr std::size_t max_git_file_bytes = std::size_t{1} << 20;

/// Git takes its configuration and hooks from the directory that `.git/commondir` names. This
/// names `.git` itself, and libgit2 needs the slash.
constexpr std::string_view own_common_directory = "./\n";

/// Of these in `.git`, the last two hold the settings of submodules and of other work trees.
constexpr std::array guarded_names{"config",    "config.worktree", "hooks",
                                   "commondir", "modules",         "worktrees"};

fs::file_type type_of(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type();
}

/// Empty unless it is a regular file. An earlier sandbox may have left a FIFO.
std::string text_of(const fs::path& file) {
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) {
    return {};
  }
  std::string text(max_git_file_bytes, '\0');
  std::ifstream stream{file, std::ios::binary};
  text.resize(static_cast<std::size_t>(stream.read(text.data(), std::ssize(text)).gcount()));
  return text;
}

/// The `name = value` lines of a Git configuration, whatever their sections, by lower-case name.
std::multimap<std::string, std::string> settings_in(const fs::path& file) {
  std::multimap<std::string, std::string> settings;
  std::istringstream lines{text_of(file)};
  for (std::string line; std::getline(lines, line);) {
    std::erase(line, '"');
    if (const auto sign = line.find('='); sign != std::string::npos) {
      settings.emplace(config::fold(line.substr(0, sign)), trim(line.substr(sign + 1)));
    }
  }
  return settings;
}

/// Makes what is missing in `.git`, for that directory's owner. It follows no symlink.
class GitDirectory {
 public:
  static Result<GitDirectory> open(const fs::path& path) {
    GitDirectory git;
    git.path_ = path;
    git.fd_.reset(::open(path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!git.fd_ || ::fstat(git.fd_.get(), &git.status_) < 0) {
      return system_failure(errno, "Cannot open " + path.string());
    }
    return git;
  }

  Result<void> ensure_directory(const char* name) const {
    if (::mkdirat(fd_.get(), name, 0777) < 0) {
      return errno == EEXIST ? Result<void>{} : cannot_make(name);
    }
    const Fd made{::openat(fd_.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    return made && hand_over(made) ? Result<void>{} : cannot_make(name);
  }

  /// The file appears whole: Git gives up on an empty `commondir`.
  Result<void> ensure_file(const char* name, std::string_view content) const {
    if (type_of(path_ / name) != fs::file_type::not_found) {
      return {};
    }
    const auto draft = "hutch-" + make_uid();
    const Fd file{
        ::openat(fd_.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
    const bool made =
        file && write_fully(file.get(), content) == 0 && hand_over(file) &&
        ::fsync(file.get()) == 0 &&
        (::linkat(fd_.get(), draft.c_str(), fd_.get(), name, 0) == 0 || errno == EEXIST);
    auto result = made ? Result<void>{} : cannot_make(name);
    ::unlinkat(fd_.get(), draft.c_str(), 0);
    return result;
  }

 private:
  bool hand_over(const Fd& made) const {
    return ::geteuid() != 0 || ::fchown(made.get(), status_.st_uid, status_.st_gid) == 0;
  }

  Failure cannot_make(const char* name) const {
    const int number = errno;
    return system_failure(number, fmt::format("Cannot make {}, to keep commands from making it",
                                              (path_ / name).string()));
  }

  fs::path path_;
  Fd fd_;
  struct stat status_ {};
};

/// Why read-only parts would not protect this `.git`, or a `commondir` would change its meaning.
std::string peculiarity_of(const fs::path& git) {
  for (const auto* name : guarded_names) {
    if (type_of(git / name) == fs::file_type::symlink) {
      return fmt::format("its {} is a symlink", name);
    }
  }
  if (type_of(git / "commondir") != fs::file_type::not_found &&
      text_of(git / "commondir") != own_common_directory) {
    return "its commondir names another directory";
  }
  for (const auto& [name, value] : settings_in(git / "config")) {
    if (name == "worktree" || (name == "bare" && config::fold(value) != "false")) {
      return "its config sets core." + name;
    }
  }
  return {};
}

/// The hooks, and the files and directories that the configuration brings in.
Places named_by(const fs::path& git, const fs::path& project) {
  Places places;
  for (const auto* name : guarded_names) {
    places.insert(git / name);
  }
  for (const auto* file : {"config", "config.worktree"}) {
    for (const auto& [name, value] : settings_in(git / file)) {
      if (name == "hookspath" || name == "path") {
        places.insert((name == "path" ? git : project) / value);
      }
    }
  }
  std::error_code error;
  for (fs::directory_iterator hook{git / "hooks", error}, end; !error && hook != end;
       hook.increment(error)) {
    places.insert(hook->path());
  }
  return places;
}

Result<Places> guard_git_directory(const fs::path& git, const fs::path& project) {
  auto places = named_by(git, project);
  if (const auto peculiarity = peculiarity_of(git); !peculiarity.empty()) {
    notice(fmt::format("all of {} is read-only, because {}", git.string(), peculiarity));
    places.insert(git);
    return places;
  }
  HUTCH_LET(directory, GitDirectory::open(git));
  HUTCH_TRY(directory.ensure_directory("hooks"));
  // Git would adopt what it finds there when a submodule is first checked out.
  HUTCH_TRY(directory.ensure_directory("modules"));
  HUTCH_TRY(directory.ensure_file("config", ""));
  HUTCH_TRY(directory.ensure_file("commondir", own_common_directory));
  if (settings_in(git / "config").contains("worktreeconfig")) {
    HUTCH_TRY(directory.ensure_file("config.worktree", ""));
  }
  return places;
}

/// The places that must be read-only. Some may be missing, or lie outside the project.
Result<Places> guard_git(const fs::path& project) {
  const auto git = project / ".git";
  switch (type_of(git)) {
    case fs::file_type::not_found:
      return Places{};
    case fs::file_type::directory:
      return guard_git_directory(git, project);
    case fs::file_type::regular: {
      // The path that this file names is never mounted, because an earlier sandbox may have written
      // the file.
      const auto text = text_of(git);
      return Places{git, project / trim(std::string_view{text}.substr(text.find(':') + 1))};
    }
    default:
      return fail(Errc::mount_failed,
                  "{} is a symlink or a special file, which commands could replace. Put a file "
                  "with the line 'gitdir: PATH' in its place",
                  git.string());
  }
}

/// Where `places` lead within the project, without those that lie in another.
Places real_places_in(const fs::path& project, const Places& places) {
  Places real;
  for (const auto& place : places) {
    std::error_code missing;
    if (auto path = fs::canonical(place, missing);
        !missing && path != project && lies_within(path, project)) {
      real.insert(std::move(path));
    }
  }
  Places outermost;
  for (const auto& path : real) {
    if (outermost.empty() || !lies_within(path, *outermost.rbegin())) {
      outermost.insert(path);
    }
  }
  return outermost;
}

Result<fs::path> find_project(const fs::path& directory) {
  // No shell expands the tilde in an MCP client's settings.
  const char* home = std::getenv("HOME");
  const auto& given = directory.native();
  const bool from_home = home != nullptr && (given == "~" || given.starts_with("~/"));
  std::error_code error;
  auto project = fs::canonical(from_home ? home + given.substr(1) : given, error);
  if (error || !fs::is_directory(project, error)) {
    return fail(Errc::invalid_argument, "--project: '{}' is not a directory", directory.string());
  }
  // Programs that start `hutch mcp --project .` often do so from there.
  if (project == "/" || (home != nullptr && lies_within(fs::canonical(home, error), project))) {
    return fail(Errc::invalid_argument,
                "--project: {} holds your home directory, with its keys and start-up files. Name "
                "the project's own directory, or use --mount if you mean it",
                project.string());
  }
  return project;
}

}  // namespace

Result<void> add_project(Profile& profile, const fs::path& directory) {
  HUTCH_LET(project, find_project(directory));
  HUTCH_LET(guarded_places, guard_git(project));
  std::vector<Mount> mounts{{.host = project, .guest = project}};
  for (const auto& place : real_places_in(project, guarded_places)) {
    mounts.push_back({.host = place, .guest = place, .read_only = true});
  }
  // Of two mounts at one path, the first holds.
  profile.mounts.insert(profile.mounts.begin(), mounts.begin(), mounts.end());
  profile.working_directory = project;
  return {};
}

}  // namespace hutch::cli
