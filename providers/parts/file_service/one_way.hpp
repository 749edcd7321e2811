#pragma once

#include <hutch/messages/fail.hpp>
#include <hutch/platform/channel.hpp>

namespace hutch {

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
