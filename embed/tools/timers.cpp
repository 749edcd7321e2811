#include <hutch/embed/internals.hpp>
#include <hutch/embed/link.hpp>
#include <hutch/embed/tools/text.hpp>
#include <hutch/embed/tools/timers.hpp>
#include <hutch/messages/utf8.hpp>

namespace hutch::tools {
namespace {

using namespace std::chrono_literals;

constexpr Duration tick_interval = 200ms;
constexpr Duration longest_silence = 1s;
constexpr std::size_t max_message_bytes = 200;

}  // namespace

Reactor::Timer after(const Sandbox& box, Duration delay, std::function<void()> task) {
  const auto& link = detail::link_of(box);
  Reactor::Timer timer;
  // Without a runtime, whatever the timer would cut short fails by itself.
  std::ignore = link->use([&](const detail::RuntimeLink::Parts& parts) {
    timer = parts.services->reactor().after(delay, [link, task] { link->post(task); });
  });
  return timer;
}

void ProgressReporter::start() {
  const std::scoped_lock lock{mutex_};
  arm();
}

void ProgressReporter::note(std::string_view output) {
  auto text = plain_text(without_partial_end(utf8_tail(output, 4 * max_message_bytes)));
  text.resize(text.find_last_not_of(" \t\n") + 1);
  if (!text.empty()) {
    const std::scoped_lock lock{latest_mutex_};
    latest_ = tail_of(text, {.lines = 1, .bytes = max_message_bytes});
  }
}

void ProgressReporter::stop() {
  const std::scoped_lock lock{mutex_};
  report_ = nullptr;
  timer_.reset();
}

void ProgressReporter::arm() {
  timer_ = after(box_, tick_interval, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->tick();
    }
  });
}

void ProgressReporter::tick() {
  const std::scoped_lock lock{mutex_};
  if (!report_) {
    return;
  }
  const auto elapsed = std::chrono::floor<Duration>(Deadline::clock::now() - began_);
  std::unique_lock reading{latest_mutex_};
  auto latest = latest_;
  reading.unlock();
  if (latest != reported_.message || elapsed - reported_.elapsed >= longest_silence) {
    reported_ = {elapsed, std::move(latest)};
    report_(reported_);
  }
  arm();
}

}  // namespace hutch::tools
