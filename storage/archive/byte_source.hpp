#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/messages/progress.hpp>

namespace hutch::storage {

/// Gives the next bytes of a stream, which last until the next call. They are empty at its end.
using ByteSource = std::function<Result<std::string_view>()>;

/// How a long piece of work is watched and called off.
struct Watch {
  std::string activity{};
  ProgressCallback on_progress{};
  std::stop_token stop{};

  /// Tells of the progress, and fails if the work is to end.
  Result<void> report(std::uint64_t done, std::uint64_t total) const;
};

/// The bytes of a file or a pipe.
Result<ByteSource> open_source(const std::filesystem::path& file, Watch watch);

/// The same bytes, each shown to `observer` first. Its failure ends the stream.
ByteSource observed(ByteSource source, std::function<Result<void>(std::string_view)> observer);

/// Reads a stream to its end, where checksums and digests are checked.
Result<void> drain(const ByteSource& source);

/// How much an import may expand to.
class SizeLimit {
 public:
  explicit SizeLimit(std::uint64_t bytes) : limit_(bytes) {}

  /// Counts bytes that were decompressed, whether or not they are kept.
  Result<void> count_read(std::uint64_t bytes) { return count(read_, bytes); }

  /// Counts room on disk, of which many small entries take more than they do in an archive.
  Result<void> count_stored(std::uint64_t bytes) { return count(stored_, bytes); }

 private:
  Result<void> count(std::uint64_t& total, std::uint64_t bytes) const;

  std::uint64_t limit_;
  std::uint64_t read_ = 0;
  std::uint64_t stored_ = 0;
};

}  // namespace hutch::storage
