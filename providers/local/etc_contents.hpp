#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <variant>

#include <hutch/messages/error.hpp>
#include <hutch/providers/local/public_files.hpp>

// The rule for what a sandbox without a template has in /etc.

namespace hutch::local {

struct EtcFolder {};

struct EtcLink {
  std::string target{};
};

/// By their paths from /etc, so a folder comes before what it holds.
using EtcContents = std::map<std::string, std::variant<EtcFolder, PublicFile, EtcLink>>;

/// For the system at `root`: Hutch's own files, the tables and certificates that describe the
/// system, and what its packages ship, as they ship it.
Result<EtcContents> etc_contents(const std::filesystem::path& root);

/// Text that changes when the system's packages, libraries, alternatives or certificates do. It
/// takes a few system calls.
std::string etc_stamp(const std::filesystem::path& root);

}  // namespace hutch::local
