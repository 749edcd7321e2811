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

  Result<void> move(Point to) const { return move_async(to).get(); }
  Pending<void> move_async(Point to) const { return send_async(input::Move{to}); }

  Result<void> click(input::Click click = {}) const { return click_async(click).get(); }
  Pending<void> click_async(input::Click click = {}) const { return send_async(click); }

  Result<void> drag(input::Drag drag) const { return drag_async(drag).get(); }
  Pending<void> drag_async(input::Drag drag) const { return send_async(drag); }

  Result<void> scroll(input::Scroll scroll = {}) const { return scroll_async(scroll).get(); }
  Pending<void> scroll_async(input::Scroll scroll = {}) const { return send_async(scroll); }

  Result<void> type(std::string text) const { return type_async(std::move(text)).get(); }
  Pending<void> type_async(std::string text) const {
    return send_async(input::Type{std::move(text)});
  }

  Result<void> key(std::string key) const { return key_async(std::move(key)).get(); }
  Pending<void> key_async(std::string key) const { return send_async(input::Key{std::move(key)}); }

 private:
  std::shared_ptr<const detail::Target> target_;
  CallOptions options_;
};

}  // namespace hutch
