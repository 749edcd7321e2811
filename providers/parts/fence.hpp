#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/fence_page.hpp>

namespace hutch {

/// A node's deadline, as `services.shared<Fence>()`. Past it, guests freeze their commands and
/// change no file, with no help from this process. Thread-safe.
class Fence {
 public:
  Fence() = default;
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence();

  /// Puts the fence up, with a deadline that has passed. Only guests that start later heed it.
  Result<void> raise();

  /// Moves a raised fence's deadline on, never back. Every frozen guest then thaws, so first give
  /// up the sandboxes that this node has lost.
  void extend(BootTime deadline);

  /// False unless it has been raised.
  bool has_passed() const;

  /// A sealed memory file that holds the `FencePage`, or -1 unless it has been raised.
  int descriptor() const { return page_ != nullptr ? file_.get() : -1; }

 private:
  std::mutex raising_;
  Fd file_;
  std::atomic<FencePage*> page_ = nullptr;
};

}  // namespace hutch
