#pragma once

#include <memory>
#include <shared_mutex>
#include <stop_token>

#include <hutch/providers/file_system.hpp>
#include <hutch/providers/parts/file_service/server/change_watcher.hpp>
#include <hutch/providers/parts/file_service/server/pending_file.hpp>
#include <hutch/providers/parts/file_service/server/reading.hpp>
#include <hutch/providers/parts/file_service/server/wire.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::file_server {

/// A root that is served in this process. Whoever uses it holds `in_use` shared, and then looks at
/// `closing`.
struct Directory {
  Services& services;
  Root root{};
  std::stop_source closing{};
  std::shared_mutex in_use{};
};

/// The stream that `request` opened in `directory`.
struct Opened {
  std::shared_ptr<Directory> directory{};
  Request request{};
};

/// Files are read and written on the pool, and watches wait on the reactor.
std::shared_ptr<Channel> reading_channel(Opened opened, SourceFile file);
std::shared_ptr<Channel> writing_channel(Opened opened, PendingFile file);
Result<std::shared_ptr<FileWatcher>> watcher_of(Opened opened, ChangeWatcher changes);

}  // namespace hutch::file_server
