#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <string>

#include <hutch/storage/disk.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/ownership.hpp>
#include <support/checks.hpp>

// For the tests tagged [owners], which run as root and again as a user with subordinate ids.

namespace hutch::test {

/// Whether sandboxes have several users here. Without, the test is to be left out, which CI does
/// not allow.
inline bool has_subordinate_ids() {
  const auto ids = must(host_ids());
  if (!ids->subordinate) {
    INFO(ids->shortfall);
    REQUIRE(std::getenv("CI") == nullptr);
    WARN("Left out, as it needs subordinate ids");
  }
  return ids->subordinate.has_value();
}

/// Gives a file to the host's ids for `slots`.
inline void give(const std::filesystem::path& path, Owner slots, mode_t mode) {
  const Owner owner = must(host_ids())->on_host(slots);
  must(storage::as_every_owner([&]() -> Result<void> {
    if (::chown(path.c_str(), owner.user, owner.group) != 0 || ::chmod(path.c_str(), mode) != 0) {
      return storage::path_failure("give away", path);
    }
    return {};
  }));
}

/// A file's slots and permissions, as "7:8 4755".
inline std::string slots_and_mode(const std::filesystem::path& path) {
  struct stat status {};
  must(storage::as_every_owner([&]() -> Result<void> {
    return ::lstat(path.c_str(), &status) == 0 ? Result<void>{}
                                               : storage::path_failure("read", path);
  }));
  const auto ids = must(host_ids());
  const Owner slots = ids->slots(storage::owner_of(status));
  if (ids->on_host(slots) != storage::owner_of(status)) {
    return fmt::format("no sandbox's {:o}", status.st_mode & ALLPERMS);
  }
  return fmt::format("{}:{} {:o}", slots.user, slots.group, status.st_mode & ALLPERMS);
}

/// Whether anything in a tree has this name, or some of the tree cannot be read.
inline bool has_entry_named(const std::filesystem::path& tree, std::string_view name) {
  const auto search = [&]() -> Result<bool> {
    for (const auto& entry : std::filesystem::recursive_directory_iterator{tree}) {
      if (entry.path().filename() == name) {
        return true;
      }
    }
    return false;
  };
  return storage::as_every_owner(search).value_or(true);
}

/// Shell text for a template's root, and shell text that then prints `given_files`.
inline constexpr const char* give_files_away = R"(set -e
  for top in /data /tmp; do
    mkdir -p $top/given; cd $top/given; : > program; ln -s program link
    chown 65535:42 program; chmod 6711 program; chown -h 3:4 link; chown 7:8 .; chmod 2700 .
  done)";
inline constexpr const char* show_given_files =
    "for top in /data /tmp; do stat -c '%u:%g %a' $top/given $top/given/*; done";
inline constexpr const char* given_files =
    "7:8 2700\n3:4 777\n65535:42 6711\n7:8 2700\n3:4 777\n65535:42 6711\n";

}  // namespace hutch::test
