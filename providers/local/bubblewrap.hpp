#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/child_process.hpp>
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

/// Whether AppArmor keeps user namespaces from programs that have no profile, as on Ubuntu.
bool apparmor_restricts_namespaces();

/// Names the cause and the cure for what bubblewrap printed before it gave up.
Failure explain_complaint(std::string_view complaint, bool apparmor_restricts);

/// Does the same for a bubblewrap at `program` that could not be started.
Failure explain_failure(const SpawnFailure& failure, std::string_view program);

}  // namespace hutch::local
