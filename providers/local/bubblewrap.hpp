#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <hutch/providers/parts/guest/guest.hpp>
#include <hutch/providers/parts/sandbox_directory.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::local {

/// The path of `program`, or of `bwrap` if that is empty. A bare name is looked for on PATH, and
/// then among Hutch's own programs.
Result<std::string> find_bubblewrap(const std::filesystem::path& program = {});

/// The bubblewrap command that confines a sandbox with the files in `directory`, over `image` if
/// there is one. `shared_memory` is the size of /dev/shm in bytes.
Result<guest::Wrapper> bubblewrap(Services& services, const std::filesystem::path& program,
                                  const SandboxDirectory& directory, const TemplateInfo* image,
                                  std::uint64_t shared_memory);

}  // namespace hutch::local
