#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <hutch/messages/error.hpp>

// The host's files as any of its users would find them, even when root asks. What is missing or
// private is simply absent. An error, such as a shortage of descriptors, means that nothing is
// known.

namespace hutch::local {

struct PublicFile {
  std::string text{};
  bool executable = false;
};

/// A regular file that everyone may read. The directories above it are not checked.
Result<std::optional<PublicFile>> read_public_file(const std::filesystem::path& path);

/// The entries of a directory that everyone may list and enter.
Result<std::optional<std::vector<std::filesystem::directory_entry>>> list_public_directory(
    const std::filesystem::path& path);

}  // namespace hutch::local
