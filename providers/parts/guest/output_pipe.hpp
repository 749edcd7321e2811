#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/reactor.hpp>
#include <hutch/providers/commands.hpp>
#include <hutch/providers/parts/guest/buffer_pool.hpp>

namespace hutch::guest {

/// Passes what a command writes to a pipe or a terminal on to its events, at its reader's pace.
/// After `open`, only the reactor's thread may use it.
class OutputPipe : public std::enable_shared_from_this<OutputPipe> {
 public:
  /// Reading stops while this much is untaken.
  static constexpr std::size_t window_bytes = std::size_t{768} << 10;

  struct Sink {
    OutputStream stream = OutputStream::out;
    std::shared_ptr<CommandEvents> events{};
    /// Is called when the last writer has gone and all is read, unless `flush` finds that out.
    std::function<void()> on_end{};
  };

  OutputPipe(Reactor& reactor, BufferPool& buffers, Sink sink)
      : reactor_(reactor), buffers_(buffers), sink_(std::move(sink)) {}

  /// Starts reading `source`, which must not block.
  Result<void> open(Fd source);

  bool ended() const { return !source_; }

  /// Passes on all that has been written so far, whatever is untaken, and stops reading. Returns
  /// the source if it has not ended.
  Fd flush();

 private:
  void on_ready();
  std::size_t read_once();
  void deliver(Bytes data);
  void on_taken(std::size_t cost);
  void close();

  Reactor& reactor_;
  BufferPool& buffers_;
  Sink sink_;
  Fd source_;
  Reactor::Watch watch_;
  std::atomic<bool> opened_ = false;
  std::atomic<std::size_t> untaken_ = 0;
  std::size_t total_ = 0;
  bool waiting_ = false;
};

}  // namespace hutch::guest
