#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/guest/program/confinement.hpp>

namespace hutch::guest {

/// Answers the `WatchedCalls` of commands. Each subreaper loads the filter and sends its listener
/// here, so that the guest, and the child that carries a call out, stay free of it. In a sandbox
/// that watches none, this costs nothing.
class CallWatch {
 public:
  explicit CallWatch(const Confinement& confinement);

  /// For a new subreaper: puts it and its descendants under watch. Sets errno on failure.
  bool watch_this_process();

  /// Becomes readable when there is something to `serve`. It is -1 while a call is carried out,
  /// since one at a time bounds what commands can make the guest spend.
  int descriptor() const { return worker_ == 0 ? ready_.get() : -1; }

  void serve();

  /// The child that is carrying a call out, or zero.
  pid_t worker() const { return worker_; }

  /// Comes when that child has been reaped.
  void on_worker_ended();

  /// For a child of the guest, which must not hold other subreapers' listeners.
  void close();

 private:
  void add_listener();
  void answer(int listener);

  const Confinement& confinement_;
  Fd ready_;
  Fd inbox_;
  Fd outbox_;
  std::map<int, Fd> listeners_;
  pid_t worker_ = 0;
  int workers_listener_ = -1;
  std::uint64_t workers_call_ = 0;
};

}  // namespace hutch::guest
