#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include <hutch/providers/e2b/envd.hpp>
#include <hutch/providers/file_system.hpp>

namespace hutch::e2b_client {

/// The body of an accepted download, less its first `skip` bytes.
std::shared_ptr<Channel> download(std::shared_ptr<http_client::Call> call, std::uint64_t skip);

/// A streamed upload. `afterwards` completes its `finish`, once the server has the file.
std::shared_ptr<Channel> upload(std::shared_ptr<Envd> envd, std::shared_ptr<http_client::Call> call,
                                std::function<void(Done<void>)> afterwards);

/// The changes in a `WatchDir` stream. `started` is done once the server is watching.
std::shared_ptr<FileWatcher> watcher(std::shared_ptr<MessageStream> stream, Done<void> started);

}  // namespace hutch::e2b_client
