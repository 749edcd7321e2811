#pragma once

#include <memory>
#include <string>
#include <utility>

#include <hutch/embed/call_options.hpp>
#include <hutch/embed/pending.hpp>
#include <hutch/messages/computer.hpp>

namespace hutch {

namespace detail {
struct Target;
}

/// A sandbox's screen, mouse and keyboard. Each call starts the sandbox and its screen if it must.
/// Copyable and thread-safe.
class Computer {
 public:
  Computer(std::shared_ptr<const detail::Target> target, CallOptions options)
      : target_(std::move(target)), options_(std::move(options)) {}

  Result<ScreenSize> screen_size() const { return screen_size_async().get(); }
  Pending<ScreenSize> screen_size_async() const;

  Result<Screenshot> screenshot() const { return screenshot_async().get(); }
  Pending<Screenshot> screenshot_async() const;

  /// Returns once the screen has the input. A program may take longer to act on it.
  Result<void> send(Input input) const { return send_async(std::move(input)).get(); }
  Pending<void> send_async(Input input) const;

  // Short for `send`.

  Result<void> move(Point to) const { return send(input::Move{to}); }
  Result<void> click(input::Click click = {}) const { return send(click); }
  Result<void> drag(input::Drag drag) const { return send(drag); }
  Result<void> scroll(input::Scroll scroll = {}) const { return send(scroll); }
  Result<void> type(std::string text) const { return send(input::Type{std::move(text)}); }
  Result<void> key(std::string key) const { return send(input::Key{std::move(key)}); }

 private:
  std::shared_ptr<const detail::Target> target_;
  CallOptions options_;
};

}  // namespace hutch
