#pragma once

#include <filesystem>

namespace hutch {

/// Where an installation keeps the programs that Hutch runs: libexec/hutch under the prefix of the
/// running program, which may itself be in there. It need not exist. Empty if /proc is missing.
std::filesystem::path own_programs_directory();

}  // namespace hutch
