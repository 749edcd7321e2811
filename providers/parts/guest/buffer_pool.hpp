#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include <hutch/messages/bytes.hpp>

namespace hutch {
class Services;
}

namespace hutch::guest {

/// The buffers that one runtime reads output into. Fresh memory would cost a page fault for every
/// 4 KiB of output.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  static constexpr std::size_t buffer_bytes = std::size_t{256} << 10;

  BufferPool() = default;
  explicit BufferPool(Services& /*services*/) {}

  /// Where the reactor reads to next, `buffer_bytes` long.
  char* space();

  /// The first `size` bytes of `space()`. They keep the buffer if they fill half of it, and are
  /// otherwise copied.
  Bytes take(std::size_t size);

 private:
  // Some AMD processors copy several times more slowly to just past a page's start, which is
  // where malloc puts a large block.
  struct alignas(64) Buffer : std::array<char, buffer_bytes> {};

  static constexpr std::size_t max_spares = 16;

  void give_back(std::unique_ptr<Buffer> buffer);

  std::unique_ptr<Buffer> current_;  // The reactor's thread alone uses it.
  std::mutex mutex_;
  std::vector<std::unique_ptr<Buffer>> spares_;
};

}  // namespace hutch::guest
