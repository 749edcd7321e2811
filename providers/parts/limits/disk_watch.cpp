#include <algorithm>
#include <ctime>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/limits/disk_watch.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch {
namespace {

using namespace std::chrono_literals;

constexpr Duration shortest_interval = 100ms;
constexpr Duration cheap_measurement = 5ms;

/// The pause is this many times the last measurement, which bounds the share of a core it takes.
constexpr int pause_factor = 10;

/// Deleting from a template makes whiteouts, so a full tree may grow a little and be spared.
constexpr std::uint64_t slack = 64 << 10;

// Unlike the clock on the wall, this does not make a small tree look large on a busy machine.
std::chrono::nanoseconds thread_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

Result<void> check_fit(std::uint64_t bytes, std::uint64_t room, std::uint64_t limit) {
  if (bytes <= room) {
    return {};
  }
  return fail(Errc::resource_exhausted,
              "The write would pass the sandbox's disk limit of {} bytes; delete some files first",
              limit);
}

}  // namespace

DiskWatch::DiskWatch(Services& services, std::filesystem::path tree, std::uint64_t limit)
    : services_(services),
      tree_(std::move(tree)),
      limit_(limit),
      interval_(shortest_interval),
      kill_above_(limit) {}

void DiskWatch::start(Processes processes) {
  const std::scoped_lock lock{measuring_};
  processes_ = std::move(processes);
}

void DiskWatch::stop() {
  stop_.request_stop();
  const std::scoped_lock lock{measuring_, scheduling_};
  processes_ = {};
  timer_.reset();
}

std::uint64_t DiskWatch::room() const {
  return limit_ - std::min(limit_, used_.load());
}

Result<void> DiskWatch::measure() {
  const std::scoped_lock lock{measuring_};
  const auto began = Deadline::clock::now();
  const auto spent_before = thread_cpu_time();
  HUTCH_LET(size, measure_tree(tree_, stop_.get_token()));
  const auto took = std::chrono::duration_cast<Duration>(Deadline::clock::now() - began);
  cheap_ = thread_cpu_time() - spent_before < cheap_measurement;
  interval_ = std::max(shortest_interval, took * pause_factor);
  used_ = size.bytes;

  if (size.bytes <= limit_) {
    kill_above_ = limit_;
  } else if (size.bytes > kill_above_) {
    kill_above_ = size.bytes + slack;
    if (processes_.kill) {
      ++kills_;
      processes_.kill();
    }
  }
  return {};
}

void DiskWatch::settle(std::function<void()> then) {
  if (stop_.stop_requested() || !worth_measuring()) {
    then();
    return;
  }
  services_.pool().post([self = shared_from_this(), then = std::move(then)] {
    // After a failure the last figure stands, and the next tick reports it.
    std::ignore = self->measure();
    then();
  });
}

Result<void> DiskWatch::refresh() {
  wake();
  return worth_measuring() ? measure() : Result<void>{};
}

Result<void> DiskWatch::admit(std::uint64_t bytes) {
  if (bytes > room()) {
    HUTCH_TRY(measure());
  }
  return check_fit(bytes, room(), limit_);
}

Result<DiskGuard::Allowance> DiskWatch::admit_stream() {
  HUTCH_TRY(refresh());
  return [room = room(), limit = limit_](std::uint64_t written, std::uint64_t more) {
    return check_fit(written + more, room, limit);
  };
}

std::string DiskWatch::reason() const {
  return fmt::format("the sandbox's files passed its disk limit of {} bytes", limit_);
}

void DiskWatch::wake() {
  const std::scoped_lock lock{scheduling_};
  woken_ = true;
  if (!ticking_) {
    schedule();
  }
}

void DiskWatch::command_began() {
  ++commands_;
  wake();
}

void DiskWatch::schedule() {
  ticking_ = true;
  if (stop_.stop_requested()) {
    return;
  }
  timer_ = services_.reactor().after(interval_, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->services_.pool().post([self] { self->tick(); });
    }
  });
}

void DiskWatch::tick() {
  // Asked first, so that the last measurement comes after the last process has gone.
  std::unique_lock asking{measuring_};
  const bool busy = commands_ > 0 || (processes_.exist && processes_.exist());
  asking.unlock();

  const auto measured = measure();
  if (!measured && !stop_.stop_requested()) {
    services_.log(LogLevel::warning, "Cannot measure a sandbox's files for its disk limit");
  }

  const std::scoped_lock lock{scheduling_};
  ticking_ = false;
  if (std::exchange(woken_, false) || busy) {
    schedule();
  }
}

}  // namespace hutch
