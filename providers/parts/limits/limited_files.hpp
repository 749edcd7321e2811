#pragma once

#include <memory>
#include <vector>

#include <hutch/messages/workspace.hpp>
#include <hutch/providers/file_system.hpp>
#include <hutch/providers/parts/limits/disk_watch.hpp>

namespace hutch {

/// `files`, refusing writes that do not fit the disk limit. Those under `mounts` do not count.
std::shared_ptr<FileSystem> limited_files(std::shared_ptr<FileSystem> files,
                                          std::shared_ptr<DiskWatch> disk,
                                          std::vector<MountState> mounts);

}  // namespace hutch
