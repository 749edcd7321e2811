#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include <hutch/messages/error.hpp>
#include <hutch/messages/json_fields.hpp>

namespace hutch {

/// A screen's size in pixels.
struct ScreenSize {
  std::uint16_t width = 1280;
  std::uint16_t height = 800;

  bool operator==(const ScreenSize&) const = default;

  static constexpr void json_fields(auto field) {
    field("width", &ScreenSize::width);
    field("height", &ScreenSize::height);
  }
};

/// Refuses a screen that is smaller than 64x64, or has more pixels than 3840x2160.
Result<void> validate(ScreenSize size);

struct Screenshot {
  /// The bytes of a PNG file.
  std::string png{};
  ScreenSize size{};
};

/// A pixel, counted from 0 at the screen's top left corner.
struct Point {
  std::int32_t x = 0;
  std::int32_t y = 0;
};

enum class MouseButton : std::uint8_t { left, middle, right };
enum class ScrollDirection : std::uint8_t { up, down, left, right };

std::optional<MouseButton> parse_mouse_button(std::string_view name);
std::optional<ScrollDirection> parse_scroll_direction(std::string_view name);

/// The most text that one call can type.
inline constexpr std::size_t max_typed_bytes = std::size_t{16} << 10;

/// What can be done with the mouse and the keyboard.
namespace input {

struct Move {
  Point to{};
};

struct Click {
  /// If absent, the pointer stays where it is.
  std::optional<Point> at{};
  MouseButton button = MouseButton::left;
  /// From 1 to 3. A double click is 2.
  std::uint32_t count = 1;
};

struct Drag {
  Point from{};
  Point to{};
  MouseButton button = MouseButton::left;
};

struct Scroll {
  /// If absent, the pointer stays where it is.
  std::optional<Point> at{};
  ScrollDirection direction = ScrollDirection::down;
  /// Notches of the wheel, from 1 to 100.
  std::uint32_t amount = 3;
};

struct Type {
  /// UTF-8, with no control characters but tabs and line ends.
  std::string text{};
};

struct Key {
  /// Keys to press together, by their X names: "Return", "ctrl+c", "alt+shift+Tab".
  std::string key{};
};

}  // namespace input

using Input =
    std::variant<input::Move, input::Click, input::Drag, input::Scroll, input::Type, input::Key>;

/// Refuses input that breaks the rules above, or points beyond the screen.
Result<void> validate(const Input& input, ScreenSize screen);

}  // namespace hutch
