#include <fcntl.h>
#include <sys/epoll.h>

#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/guest/output_pipe.hpp>

namespace hutch::guest {
namespace {

// What a chunk costs besides its bytes, so that a trickle cannot queue a million of them.
constexpr std::size_t chunk_overhead = 1024;

// A command that has written this much gets a larger pipe. Most never do.
constexpr std::size_t heavy_output = std::size_t{64} << 10;

constexpr std::size_t resume_below = OutputPipe::window_bytes / 2;

}  // namespace

Result<void> OutputPipe::open(Fd source) {
  source_ = std::move(source);
  HUTCH_LET(watch, reactor_.watch(source_.get(), EPOLLIN, [weak = weak_from_this()](std::uint32_t) {
    if (const auto self = weak.lock(); self && self->opened_) {
      self->on_ready();
    }
  }));
  watch_ = std::move(watch);
  opened_ = true;
  return {};
}

void OutputPipe::on_ready() {
  if (ended() || waiting_) {
    return;
  }
  // Even after a bare hang-up, which may date from when this was not asking about input.
  read_once();
  if (ended()) {
    sink_.on_end();
  } else if (untaken_ >= window_bytes) {
    waiting_ = true;
    watch_.modify(EPOLLONESHOT);
  }
}

std::size_t OutputPipe::read_once() {
  const auto size = ::read(source_.get(), buffers_.space(), BufferPool::buffer_bytes);
  if (size <= 0) {
    // A terminal's end is EIO.
    if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
      close();
    }
    return 0;
  }
  if (total_ < heavy_output && total_ + size >= heavy_output) {
    // A terminal refuses, as does the kernel when the user's pipes are many. Both are harmless.
    ::fcntl(source_.get(), F_SETPIPE_SZ, static_cast<int>(BufferPool::buffer_bytes));
  }
  total_ += size;
  deliver(buffers_.take(size));
  return size;
}

void OutputPipe::deliver(Bytes data) {
  const std::size_t cost = data.size() + chunk_overhead;
  untaken_ += cost;
  sink_.events->output(sink_.stream, std::move(data), [weak = weak_from_this(), cost] {
    if (const auto self = weak.lock()) {
      self->on_taken(cost);
    }
  });
}

void OutputPipe::on_taken(std::size_t cost) {
  const std::size_t before = untaken_.fetch_sub(cost);
  if (before < resume_below || before - cost >= resume_below) {
    return;
  }
  reactor_.post([weak = weak_from_this()] {
    if (const auto self = weak.lock(); self && std::exchange(self->waiting_, false)) {
      self->watch_.modify(EPOLLIN);
    }
  });
}

Fd OutputPipe::flush() {
  if (ended()) {
    return {};
  }
  // A background process may write without end, so read no more than can be waiting now.
  const int capacity = ::fcntl(source_.get(), F_GETPIPE_SZ);
  const std::size_t limit = total_ + (capacity > 0 ? capacity : BufferPool::buffer_bytes);
  while (total_ < limit && read_once() > 0) {
  }
  watch_.reset();
  return std::move(source_);
}

void OutputPipe::close() {
  watch_.reset();
  source_.reset();
}

}  // namespace hutch::guest
