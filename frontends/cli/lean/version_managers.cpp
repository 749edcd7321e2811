#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <map>

#include <hutch/embed/profiles/document.hpp>
#include <hutch/frontends/cli/lean/version_managers.hpp>
#include <hutch/platform/posix/mount_table.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch::cli::host_tools {
namespace {

/// The absolute path that the variable names, or else `usual`.
Path named_or(const char* variable, const Path& usual) {
  const Path named = environment_variable(variable);
  const auto& chosen = named.is_absolute() ? named : usual;
  return chosen.is_absolute() ? normal_path(chosen) : Path{};
}

Path in_home(const char* name) {
  return named_or("HOME", {}) / name;
}

Path in_user_data(const char* name) {
  return named_or("XDG_DATA_HOME", in_home(".local/share")) / name;
}

std::vector<Path> beneath(const Path& root, std::string_view names) {
  std::vector<Path> paths;
  for (const auto name : split_fields(names)) {
    paths.push_back(root / name);
  }
  return paths;
}

/// The newest entry that is named `version`, or begins with it and a dot. An empty one fits all.
Path newest_in(const Path& directory, const std::string& version) {
  auto fitting = entries_of(directory);
  std::erase_if(fitting, [&](const Path& entry) {
    return !version.empty() && !(entry.filename().string() + ".").starts_with(version + ".");
  });
  const auto newest = std::ranges::max_element(fitting, [](const Path& left, const Path& right) {
    return ::strverscmp(left.c_str(), right.c_str()) < 0;
  });
  return newest == fitting.end() ? Path{} : *newest;
}

Manager pyenv() {
  const auto root = named_or("PYENV_ROOT", in_home(".pyenv"));
  return {.name = "pyenv",
          .root = root,
          .parts = beneath(root, "bin libexec pyenv.d shims version versions"),
          .env = {{"PYENV_ROOT", root}},
          .programs = beneath(root, "shims bin")};
}

/// The programs of the Node.js that the shell has chosen, or else of the default or the newest.
Path node_programs(const Path& nvm) {
  constexpr int max_aliases = 8;
  if (auto chosen = named_or("NVM_BIN", {}); lies_within(chosen, nvm) && is_present(chosen)) {
    return chosen;
  }
  std::string wanted = "default";
  for (int step = 0; step < max_aliases && is_present(nvm / "alias" / wanted); ++step) {
    std::ifstream{nvm / "alias" / wanted} >> wanted;
  }
  const auto named =
      newest_in(nvm / "versions/node", (wanted.starts_with('v') ? "" : "v") + wanted);
  return (named.empty() ? newest_in(nvm / "versions/node", "") : named) / "bin";
}

Manager nvm() {
  const auto root = named_or("NVM_DIR", in_home(".nvm"));
  return {.name = "nvm",
          .root = root,
          .parts = {root / "versions"},
          .programs = {node_programs(root)},
          .turned_off = !named_or("NVM_DIR", {}).empty() && named_or("NVM_BIN", {}).empty()};
}

Manager rustup() {
  const auto root = named_or("RUSTUP_HOME", in_home(".rustup"));
  // Without update-hashes, each of rustup's proxies tries to make it, and gives up.
  return {.name = "rustup",
          .root = root,
          .parts = beneath(root, "toolchains settings.toml update-hashes"),
          .env = {{"RUSTUP_HOME", root}}};
}

Manager cargo() {
  const auto root = named_or("CARGO_HOME", in_home(".cargo"));
  return {.name = "cargo", .root = root, .parts = {root / "bin"}, .programs = {root / "bin"}};
}

// A project's .venv links to one of these, whether or not any of them is on PATH.
Manager uv_pythons() {
  const auto root = named_or("UV_PYTHON_INSTALL_DIR", in_user_data("uv/python"));
  return {.name = "uv's Pythons",
          .root = root,
          .parts = {root},
          .env = {{"UV_PYTHON_INSTALL_DIR", root}}};
}

/// Tools and their versions. The first that is named for a tool counts.
using Versions = std::vector<std::pair<std::string, std::string>>;

std::string version_in(const config::Value& value) {
  if (value.kind == config::Value::Kind::array && !value.items.empty()) {
    return version_in(value.items.front());
  }
  const auto named = std::ranges::find(value.items, "version", &config::Value::key);
  return named == value.items.end() ? value.text : named->text;
}

void read_versions(const Path& file, Versions& versions) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) {
    return;
  }
  const auto text = storage::read_small_file(file).value_or("");
  if (file.extension() != ".toml") {
    for (const auto line : split_fields(text, "\r\n")) {
      if (const auto words = split_fields(line, " \t"); words.size() >= 2) {
        versions.emplace_back(words[0], words[1]);
      }
    }
    return;
  }
  const auto document = config::parse_document(text, file.native()).value_or(config::Value{});
  if (const auto tools = std::ranges::find(document.items, "tools", &config::Value::key);
      tools != document.items.end()) {
    for (const auto& tool : tools->items) {
      versions.emplace_back(tool.key, version_in(tool));
    }
  }
}

/// Reads the `files` in `directory` and each one above it, and then `global`.
Versions versions_for(Path directory, std::string_view files, const Path& global) {
  Versions versions;
  for (; directory.has_relative_path(); directory = directory.parent_path()) {
    for (const auto& file : beneath(directory, files)) {
      read_versions(file, versions);
    }
  }
  read_versions(global, versions);
  return versions;
}

/// The directory of a tool's versions. The name comes from a project, so it is only looked up.
Path versions_of(const Path& root, std::string tool) {
  const std::map<std::string, std::string> other_names{{"nodejs", "node"}, {"golang", "go"}};
  tool.erase(0, tool.starts_with("core:") ? std::strlen("core:") : 0);
  std::erase(tool, '@');
  std::ranges::replace_if(
      tool, [](char letter) { return letter == ':' || letter == '/'; }, '-');
  for (const auto& entry : entries_of(root / "installs")) {
    if (entry.filename() == tool ||
        (other_names.contains(tool) && entry.filename() == other_names.at(tool))) {
      return entry;
    }
  }
  return {};
}

/// An archive is installed as it was packed, so its programs may be one level further down.
Path programs_in(const Path& installed) {
  std::vector<Path> places{installed / "bin", installed};
  for (const auto& entry : entries_of(installed)) {
    places.insert(places.end(), {entry / "bin", entry});
  }
  const auto found = std::ranges::find_if(
      places, [](const Path& place) { return std::ranges::any_of(entries_of(place), is_program); });
  return found == places.end() ? Path{} : *found;
}

/// Stands for mise or asdf, whose shims would need settings that also hold the user's variables.
Manager with_shims(std::string name, const Path& root, const Versions& versions) {
  Manager manager{.name = std::move(name), .root = root, .shims = root / "shims"};
  std::set<Path> decided;
  for (const auto& [tool, version] : versions) {
    const auto all = versions_of(root, tool);
    if (all.empty() || !decided.insert(all).second || version == "system") {
      continue;
    }
    auto installed = newest_in(all, version);
    installed = installed.empty() && version == "latest" ? newest_in(all, "") : installed;
    if (auto programs = installed.empty() ? Path{} : programs_in(installed); !programs.empty()) {
      manager.programs.push_back(std::move(programs));
    } else {
      manager.unresolved.push_back(all.filename());
    }
  }
  return manager;
}

Manager mise(const Path& directory) {
  constexpr std::string_view files =
      "mise.local.toml .mise.local.toml mise.toml .mise.toml mise/config.toml .mise/config.toml "
      ".config/mise.toml .config/mise/config.toml .tool-versions";
  const auto root = named_or("MISE_DATA_DIR", in_user_data("mise"));
  const auto settings =
      named_or("MISE_CONFIG_DIR", named_or("XDG_CONFIG_HOME", in_home(".config")) / "mise");
  const auto global = named_or("MISE_GLOBAL_CONFIG_FILE", settings / "config.toml");
  return is_present(root) ? with_shims("mise", root, versions_for(directory, files, global))
                          : Manager{};
}

Manager asdf(const Path& directory) {
  const auto root = named_or("ASDF_DATA_DIR", in_home(".asdf"));
  return is_present(root)
             ? with_shims("asdf", root,
                          versions_for(directory, ".tool-versions", in_home(".tool-versions")))
             : Manager{};
}

}  // namespace

std::vector<Manager> find_managers(const Path& directory) {
  std::vector managers{mise(directory), asdf(directory), pyenv(),     nvm(),
                       rustup(),        cargo(),         uv_pythons()};
  std::erase_if(managers, [](const Manager& manager) { return !is_present(manager.root); });
  return managers;
}

}  // namespace hutch::cli::host_tools
