#pragma once

#include <filesystem>
#include <memory>

#include <hutch/providers/parts/file_service/client.hpp>

namespace hutch {

/// The files under a directory in the state directory, served in this process. Unlike a client's,
/// its `close` waits for the calls that it cuts short, so the tree is still afterwards.
Result<std::shared_ptr<ClosableFileSystem>> directory_files(Services& services,
                                                            const std::filesystem::path& root);

}  // namespace hutch
