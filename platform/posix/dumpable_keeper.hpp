#pragma once

#include <sys/prctl.h>

#include <mutex>

namespace hutch {

/// Hold one while a child shares this program's memory. If that changes identity, the kernel clears
/// the program's dumpable flag, which must last until no such child is left, and no longer.
class DumpableKeeper {
 public:
  DumpableKeeper() {
    const std::scoped_lock lock{mutex_};
    if (holders_++ == 0) {
      was_dumpable_ = ::prctl(PR_GET_DUMPABLE) == 1;
    }
  }
  DumpableKeeper(const DumpableKeeper&) = delete;
  DumpableKeeper& operator=(const DumpableKeeper&) = delete;

  ~DumpableKeeper() {
    const std::scoped_lock lock{mutex_};
    if (--holders_ == 0 && was_dumpable_) {
      ::prctl(PR_SET_DUMPABLE, 1);
    }
  }

 private:
  static inline std::mutex mutex_;
  static inline int holders_ = 0;
  static inline bool was_dumpable_ = false;
};

}  // namespace hutch
