#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include <hutch/messages/error.hpp>

struct z_stream_s;

namespace hutch::e2b {

/// The most that one compressed upload may expand to.
inline constexpr std::uint64_t max_inflated_bytes = std::uint64_t{8} << 30;

/// Expands a gzip stream a piece at a time, so that memory stays flat whatever its ratio.
class GzipReader {
 public:
  static constexpr std::size_t max_piece_bytes = std::size_t{256} << 10;

  explicit GzipReader(std::uint64_t limit = max_inflated_bytes);
  ~GzipReader();

  /// Call this only after `next` has returned nothing.
  void feed(std::string compressed);

  /// The next piece, or none until more is fed.
  Result<std::string> next();

  /// Fails unless what was fed ended with a whole member.
  Result<void> finish() const;

 private:
  std::unique_ptr<z_stream_s> stream_;
  std::uint64_t limit_;
  std::uint64_t produced_ = 0;
  std::string input_;
  bool complete_ = false;
};

}  // namespace hutch::e2b
