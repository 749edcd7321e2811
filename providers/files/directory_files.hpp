#pragma once

#include <filesystem>
#include <memory>

#include <hutch/providers/parts/file_service/client.hpp>

namespace hutch {

/// The files under a directory in the state directory, served in this process. Unlike
/// `file_client`'s, its `close` waits for the calls that it cancels, so nothing changes the tree
/// afterwards.
Result<std::shared_ptr<ClosableFileSystem>> directory_files(Services& services,
                                                            const std::filesystem::path& root);

}  // namespace hutch
