#pragma once

#include <filesystem>

#include <hutch/storage/host_ids.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::storage {

/// Looks `USER[:GROUP]` up in the accounts of these layers. Call it within `as_every_owner`.
Result<TemplateUser> find_user(const std::vector<std::filesystem::path>& layers,
                               const std::string& user);

/// Fills an empty directory with what a sandbox needs and the template's layers lack: its home and
/// working directory, places to mount on, its own host names and an account for root. Says whether
/// anything was lacking. The layers have root in slot 0, and so has this one.
///
/// A new home belongs to the template's user. With `gives_workdir` so does the working directory,
/// unless someone other than root has it. Call it within `as_every_owner`.
Result<bool> write_essentials(const TemplateInfo& info, const HostIds& ids, bool gives_workdir,
                              const std::filesystem::path& layer);

}  // namespace hutch::storage
