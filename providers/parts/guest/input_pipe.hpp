#pragma once

#include <memory>

#include <hutch/platform/channel.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/reactor.hpp>

namespace hutch::guest {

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
