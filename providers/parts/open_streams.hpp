#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>
#include <vector>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/channel.hpp>

namespace hutch {

inline Failure run_ended() {
  return fail(Errc::not_ready, "The sandbox has stopped");
}

/// The channels and watchers that one run of a sandbox has handed out, so that they end with it.
class OpenStreams {
 public:
  explicit OpenStreams(std::size_t limit) : limit_(limit) {}

  /// Counts `stream` for as long as anyone holds it, and hands it back.
  template <class Stream>
  Result<std::shared_ptr<Stream>> add(std::shared_ptr<Stream> stream) {
    const std::scoped_lock lock{mutex_};
    std::erase_if(streams_, [](const Entry& entry) { return entry.stream.expired(); });
    if (closed_) {
      return run_ended();
    }
    if (streams_.size() >= limit_) {
      return fail(Errc::resource_exhausted, "The sandbox has {} open streams; let go of one first",
                  limit_);
    }
    streams_.push_back({stream, [](void* held) { static_cast<Stream*>(held)->close(); }});
    return stream;
  }

  /// Closes every stream, and refuses later ones.
  void close() {
    std::unique_lock lock{mutex_};
    closed_ = true;
    const auto streams = std::exchange(streams_, {});
    lock.unlock();
    for (const auto& entry : streams) {
      if (const auto held = entry.stream.lock()) {
        entry.close(held.get());
      }
    }
  }

 private:
  struct Entry {
    std::weak_ptr<void> stream{};
    void (*close)(void*) = nullptr;
  };

  std::size_t limit_;
  std::mutex mutex_;
  bool closed_ = false;
  std::vector<Entry> streams_;
};

/// A stop that is requested as soon as either of two is, such as a caller's and its sandbox's.
class EitherStop {
 public:
  EitherStop(const std::stop_token& first, const std::stop_token& second)
      : first_(first, Forward{source_}), second_(second, Forward{source_}) {}

  std::stop_token token() const { return source_.get_token(); }

 private:
  struct Forward {
    std::stop_source source;
    void operator()() { source.request_stop(); }
  };

  std::stop_source source_;
  std::stop_callback<Forward> first_;
  std::stop_callback<Forward> second_;
};

/// The channel of a file that is open for reading.
class ReadingChannel : public Channel {
 public:
  void write(Bytes /*data*/, Done<void> done) final { finish(std::move(done)); }
  void finish(Done<void> done) final {
    done(fail(Errc::invalid_argument, "The file is open for reading only"));
  }
};

/// The channel of a file that is open for writing.
class WritingChannel : public Channel {
 public:
  void read(Done<Bytes> done) final {
    done(fail(Errc::invalid_argument, "The file is open for writing only"));
  }
};

}  // namespace hutch
