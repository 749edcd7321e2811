#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/file_system.hpp>

namespace hutch {

class Services;

/// The most streams and watches that one sandbox can have open, among all its users.
inline constexpr std::size_t max_file_streams = 128;

/// A `FileSystem` that ends with its sandbox's run.
class ClosableFileSystem : public FileSystem {
 public:
  /// Fails every call, stream and watch, under way or later and of every user, without waiting. So
  /// does destruction, once nothing that `as_user` gave is left.
  virtual void close() = 0;
};

struct FileClientOptions {
  /// Gives a new stream socket with `file_server::serve` at its other end, which runs as `user`, or
  /// as the sandbox's own if that is empty. It is called on pool threads, several at once, and may
  /// block until `stop` is requested.
  std::function<Result<Fd>(const std::string& user, const std::stop_token& stop)> open{};
  /// A call fails with `timeout` if the server is silent, or the whole call takes, this long.
  Duration silence_limit = std::chrono::seconds{30};
  Duration call_limit = std::chrono::minutes{10};
  /// How long up to two idle servers, of any users, are kept for the next call.
  Duration idle_time = std::chrono::milliseconds{500};
};

/// The files that servers inside a sandbox see. It opens nothing until it is used, and trusts
/// nothing that a server sends.
std::shared_ptr<ClosableFileSystem> file_client(Services& services, FileClientOptions options);

}  // namespace hutch
