#pragma once

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/fence_page.hpp>

namespace hutch::guest {

/// Watches the node's fence: the deadline past which commands must not run. Until `open` is called,
/// that never passes and costs nothing.
class FenceWatch {
 public:
  /// Maps the page, for as long as the process lives. Says whether it could.
  bool open(const Fd& file);

  const FencePage* page() const { return page_; }

  /// Becomes readable when it is time to `look` again.
  int descriptor() const { return timer_.get(); }

  /// Whether the deadline has passed. The next look is due at the deadline, or else shortly.
  bool look();

 private:
  const FencePage* page_ = nullptr;
  Fd timer_;
  BootTime due_{};
};

}  // namespace hutch::guest
