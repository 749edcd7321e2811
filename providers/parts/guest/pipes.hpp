#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <hutch/messages/bytes.hpp>
#include <hutch/platform/channel.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/reactor.hpp>
#include <hutch/providers/commands.hpp>

namespace hutch::guest {

/// The buffers that one runtime reads output into. Fresh memory would cost a page fault for every
/// 4 KiB of output.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  static constexpr std::size_t buffer_bytes = std::size_t{256} << 10;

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

/// Feeds a command's stdin, which is a pipe or a terminal. Writes wait until it is opened. Only
/// the reactor's thread may write, as that raises no SIGPIPE.
class InputPipe : public std::enable_shared_from_this<InputPipe> {
 public:
  InputPipe(Reactor& reactor, bool terminal) : reactor_(reactor), terminal_(terminal) {}

  /// `sink` must not block.
  void open(Fd sink);

  void write(Bytes data, Done<void> done);

  /// The command reads end of file. A terminal stays open, as after Ctrl-D.
  void end();

  /// Fails the write under way and all later ones.
  void close();

 private:
  void pump();
  void await_room();
  void send_end_of_file();
  void complete(Result<void> result);

  Reactor& reactor_;
  bool terminal_;
  Fd sink_;
  Reactor::Watch watch_;
  Bytes unwritten_;
  Done<void> done_;
  bool mid_line_ = false;
  bool ending_ = false;
  bool closed_ = false;
};

}  // namespace hutch::guest
