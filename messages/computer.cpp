#include <algorithm>

#include <hutch/messages/computer.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/names.hpp>
#include <hutch/messages/utf8.hpp>

namespace hutch {
namespace {

constexpr auto button_names = enum_names<MouseButton::left>("left", "middle", "right");
constexpr auto direction_names = enum_names<ScrollDirection::up>("up", "down", "left", "right");

constexpr int min_side = 64;
constexpr std::uint32_t max_pixels = 3840 * 2160;
constexpr std::uint32_t max_clicks = 3;
constexpr std::uint32_t max_notches = 100;
constexpr std::size_t max_key_bytes = 128;

Result<void> check_point(std::optional<Point> point, ScreenSize screen) {
  if (point &&
      (point->x < 0 || point->y < 0 || point->x >= screen.width || point->y >= screen.height)) {
    return fail(Errc::invalid_argument,
                "({}, {}) is off the screen: x is from 0 to {}, and y from 0 to {}", point->x,
                point->y, screen.width - 1, screen.height - 1);
  }
  return {};
}

Result<void> check_count(std::string_view name, std::uint32_t count, std::uint32_t most) {
  if (count < 1 || count > most) {
    return fail(Errc::invalid_argument, "The {} must be from 1 to {}", name, most);
  }
  return {};
}

Result<void> check(const input::Move& move, ScreenSize screen) {
  return check_point(move.to, screen);
}

Result<void> check(const input::Click& click, ScreenSize screen) {
  HUTCH_TRY(check_count("count", click.count, max_clicks));
  return check_point(click.at, screen);
}

Result<void> check(const input::Drag& drag, ScreenSize screen) {
  HUTCH_TRY(check_point(drag.from, screen));
  return check_point(drag.to, screen);
}

Result<void> check(const input::Scroll& scroll, ScreenSize screen) {
  HUTCH_TRY(check_count("amount", scroll.amount, max_notches));
  return check_point(scroll.at, screen);
}

bool has_control_character(std::string_view text) {
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    const bool spacing = byte == '\t' || byte == '\n' || byte == '\r';
    if ((byte < 0x20 && !spacing) || byte == 0x7f || (previous == 0xc2 && byte < 0xa0)) {
      return true;
    }
    previous = byte;
  }
  return false;
}

Result<void> check(const input::Type& type, ScreenSize /*screen*/) {
  if (type.text.size() > max_typed_bytes) {
    return fail(Errc::invalid_argument,
                "At most {} bytes can be typed at once; write longer text to a file",
                max_typed_bytes);
  }
  if (!is_utf8(type.text)) {
    return fail(Errc::invalid_argument, "The text to type is not valid UTF-8");
  }
  if (has_control_character(type.text)) {
    return fail(Errc::invalid_argument,
                "The text has a control character; press a key such as Escape or ctrl+c instead");
  }
  return {};
}

Result<void> check(const input::Key& press, ScreenSize /*screen*/) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '+';
  };
  const auto& key = press.key;
  if (key.size() > max_key_bytes || !std::all_of(key.begin(), key.end(), allowed) ||
      ("+" + key + "+").find("++") != std::string::npos) {
    return fail(Errc::invalid_argument,
                "Name one key, or several joined by '+', such as Return, Page_Down, ctrl+c or "
                "ctrl+minus");
  }
  return {};
}

}  // namespace

Result<void> validate(ScreenSize size) {
  if (size.width < min_side || size.height < min_side ||
      std::uint32_t{size.width} * size.height > max_pixels) {
    return fail(Errc::invalid_argument,
                "A screen is at least {0}x{0}, and has no more pixels than 3840x2160", min_side);
  }
  return {};
}

std::optional<MouseButton> parse_mouse_button(std::string_view name) {
  return button_names.parse(name);
}

std::optional<ScrollDirection> parse_scroll_direction(std::string_view name) {
  return direction_names.parse(name);
}

Result<void> validate(const Input& input, ScreenSize screen) {
  return std::visit([&](const auto& action) { return check(action, screen); }, input);
}

}  // namespace hutch
