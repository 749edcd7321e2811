#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include <hutch/frontends/cli/lean/sandbox_options.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/mount_table.hpp>
#include <hutch/providers/local/plain_sandbox.hpp>

namespace hutch::cli {
namespace {

namespace fs = std::filesystem;

/// Where package managers keep tokens and passwords.
constexpr std::array credential_names{"pip.conf", ".pypirc",     ".condarc",
                                      "condarc",  "npmrc",       ".npmrc",
                                      ".netrc",   "credentials", "credentials.toml"};

/// These hold installed packages, in which such names are code or samples.
constexpr std::array package_directories{"bin", "include", "lib", "lib64", "pkgs", "share"};

/// As deep as pyenv's versions/NAME/envs/NAME/pip.conf.
constexpr int search_depth = 4;

constexpr int max_aliases = 8;

bool is_one_of(const fs::path& path, const auto& names) {
  return std::find(names.begin(), names.end(), path.filename()) != names.end();
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) || fs::is_regular_file(path, ignored);
}

std::vector<fs::path> entries_of(const fs::path& directory) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry{directory, error}, end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

bool holds_credentials(const fs::path& path, int depth) {
  if (is_one_of(path, credential_names)) {
    return true;
  }
  return depth > 0 && !is_one_of(path, package_directories) &&
         std::ranges::any_of(entries_of(path), [&](const fs::path& entry) {
           return holds_credentials(entry, depth - 1);
         });
}

/// What the variable names, or else `usual` in the home directory. Empty if that is not there.
fs::path root_of(const char* variable, const char* usual) {
  const char* named = std::getenv(variable);
  const char* home = std::getenv("HOME");
  const auto root = named != nullptr && *named == '/' ? fs::path{named}
                    : home != nullptr && *home == '/' ? fs::path{home} / usual
                                                      : fs::path{};
  return is_present(root) ? normal_path(root) : fs::path{};
}

/// The programs of the Node.js that the shell has chosen, or else of the default or the newest.
fs::path node_programs(const fs::path& nvm) {
  if (const char* chosen = std::getenv("NVM_BIN");
      chosen != nullptr && lies_within(chosen, nvm / "versions") && is_present(chosen)) {
    return chosen;
  }
  std::string wanted = "default";
  for (int step = 0; step < max_aliases && is_present(nvm / "alias" / wanted); ++step) {
    std::ifstream{nvm / "alias" / wanted} >> wanted;
  }
  const auto prefix = (wanted.starts_with('v') ? "" : "v") + wanted + ".";
  const auto fits = [&](const fs::path& version) {
    return (version.filename().string() + ".").starts_with(prefix);
  };
  const auto versions = entries_of(nvm / "versions/node");
  const auto best = std::ranges::max_element(versions, [&](const auto& left, const auto& right) {
    return fits(left) != fits(right) ? fits(right) : ::strverscmp(left.c_str(), right.c_str()) < 0;
  });
  return best == versions.end() ? fs::path{} : *best / "bin";
}

struct Toolchains {
  std::vector<Mount> mounts{};
  Env env{};
  /// Each directory is followed by a colon.
  std::string path{};

  /// Mounts `place`, or if there are credentials in it, each of its other parts.
  void show(const fs::path& place, int depth = search_depth) {
    if (!is_present(place) || is_one_of(place, credential_names)) {
      return;
    }
    if (!holds_credentials(place, depth)) {
      mounts.push_back({.host = place, .guest = place, .read_only = true});
      return;
    }
    for (const auto& entry : entries_of(place)) {
      show(entry, depth - 1);
    }
  }

  void add_to_path(const fs::path& directory) {
    if (is_present(directory)) {
      path += directory.string() + ':';
    }
  }
};

// Only the parts that run programs are shown. The rest holds logins, caches and Git remotes.
Toolchains find_toolchains() {
  Toolchains found;
  if (const auto pyenv = root_of("PYENV_ROOT", ".pyenv"); !pyenv.empty()) {
    for (const auto* part : {"bin", "libexec", "pyenv.d", "shims", "version", "versions"}) {
      found.show(pyenv / part);
    }
    found.add_to_path(pyenv / "shims");
    found.add_to_path(pyenv / "bin");
    found.env["PYENV_ROOT"] = pyenv;
  }
  if (const auto nvm = root_of("NVM_DIR", ".nvm"); !nvm.empty()) {
    found.show(nvm / "versions");
    found.add_to_path(node_programs(nvm));
  }
  if (const auto rustup = root_of("RUSTUP_HOME", ".rustup"); !rustup.empty()) {
    // Without update-hashes, each of rustup's proxies tries to make it, and gives up.
    for (const auto* part : {"toolchains", "settings.toml", "update-hashes"}) {
      found.show(rustup / part);
    }
    found.env["RUSTUP_HOME"] = rustup;
  }
  if (const auto cargo = root_of("CARGO_HOME", ".cargo"); !cargo.empty()) {
    found.show(cargo / "bin");
    found.add_to_path(cargo / "bin");
  }
  return found;
}

}  // namespace

Result<void> add_host_tools(Profile& profile) {
  if (!profile.template_name.empty() || !profile.image.empty()) {
    return fail(Errc::invalid_argument,
                "--host-tools needs the host's libraries, which the template '{}' hides. Install "
                "the tools in the template instead",
                profile.image.empty() ? profile.template_name : profile.image);
  }
  auto found = find_toolchains();
  if (profile.mounts.size() + found.mounts.size() > max_mounts) {
    return fail(Errc::resource_exhausted,
                "--host-tools needs {} mounts to leave out the credential files, and a sandbox has "
                "at most {}. Show the toolchain that you need with --mount",
                found.mounts.size(), max_mounts);
  }
  profile.mounts.insert(profile.mounts.end(), found.mounts.begin(), found.mounts.end());
  profile.env.merge(found.env);
  const auto own = profile.env.find("PATH");
  profile.env["PATH"] = own != profile.env.end()
                            ? found.path + own->second
                            : fmt::format("{}/.local/bin:{}{}:{}", local::home_directory,
                                          found.path, local::system_path, local::added_programs);
  return {};
}

}  // namespace hutch::cli
