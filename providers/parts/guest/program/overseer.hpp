#pragma once

#include <fcntl.h>

#include <string_view>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/guest/program/confinement.hpp>

namespace hutch::guest {

/// Sets whom the kernel kills when memory runs out. Commands go first. A guest goes next, which
/// frees its /dev/shm. The runtime, which holds every sandbox, goes last.
class OomRank {
 public:
  /// Must come while the guest is dumpable, since its /proc files belong to root afterwards. For
  /// the same reason a subreaper cannot set its own rank, and has to inherit it.
  OomRank() : file_(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC)) { as_guest(); }

  void as_command() const { set("1000"); }
  void as_guest() const { set("900"); }

  /// For a child, which has no use for its parent's file.
  void close() { file_.reset(); }

 private:
  // The kernel refuses only to lower a rank below what a privileged parent has set.
  void set(std::string_view rank) const {
    [[maybe_unused]] const auto written = ::write(file_.get(), rank.data(), rank.size());
  }

  Fd file_;
};

/// The guest's main loop. It starts subreapers and services, and does what must not depend on a
/// subreaper: killing, pausing and freezing. `signals` is a signalfd for SIGCHLD and SIGHUP. It
/// returns when `control` ends.
void oversee(Fd control, Fd signals, OomRank oom_rank, const Confinement& confinement);

}  // namespace hutch::guest
