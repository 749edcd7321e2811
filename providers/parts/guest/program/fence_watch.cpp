#include <sys/mman.h>
#include <sys/timerfd.h>

#include <chrono>
#include <utility>

#include <hutch/providers/parts/guest/program/fence_watch.hpp>

namespace hutch::guest {

// The node tells no guest that it has moved the deadline on.
constexpr BootTime thaw_delay = std::chrono::milliseconds{50};

bool FenceWatch::open(const Fd& file) {
  const void* memory = ::mmap(nullptr, sizeof(FencePage), PROT_READ, MAP_SHARED, file.get(), 0);
  timer_.reset(::timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK));
  page_ = memory != MAP_FAILED ? static_cast<const FencePage*>(memory) : nullptr;
  return page_ != nullptr && timer_;
}

bool FenceWatch::look() {
  if (page_ == nullptr) {
    return false;
  }
  const BootTime now = boot_time();
  const BootTime deadline = page_->deadline;
  const bool passed = deadline <= now;
  // Setting the timer also makes it unreadable again.
  if (const auto due = passed ? now + thaw_delay : deadline; std::exchange(due_, due) != due) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(due);
    const itimerspec setting{
        .it_interval = {},
        .it_value = {.tv_sec = seconds.count(), .tv_nsec = (due - seconds).count()}};
    ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }
  return passed;
}

}  // namespace hutch::guest
