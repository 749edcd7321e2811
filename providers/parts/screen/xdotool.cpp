#include <strings.h>

#include <array>
#include <cctype>
#include <sstream>

#include <hutch/providers/parts/screen/xdotool.hpp>

namespace hutch::x11::xdotool {
namespace {

using std::to_string;

/// X's names are case-sensitive, and not what is printed on the keys.
constexpr std::array<std::pair<const char*, const char*>, 22> usual_names{{
    {"enter", "Return"},        {"return", "Return"},  {"esc", "Escape"},
    {"escape", "Escape"},       {"tab", "Tab"},        {"space", "space"},
    {"backspace", "BackSpace"}, {"delete", "Delete"},  {"insert", "Insert"},
    {"home", "Home"},           {"end", "End"},        {"pageup", "Page_Up"},
    {"pagedown", "Page_Down"},  {"up", "Up"},          {"down", "Down"},
    {"left", "Left"},           {"right", "Right"},    {"arrowup", "Up"},
    {"arrowdown", "Down"},      {"arrowleft", "Left"}, {"arrowright", "Right"},
    {"cmd", "super"},
}};

std::string x_name(const std::string& name) {
  for (const auto& [usual, proper] : usual_names) {
    if (::strcasecmp(name.c_str(), usual) == 0) {
      return proper;
    }
  }
  return name;
}

void append(Arguments& arguments, const Arguments& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
}

Arguments move_to(Point point) {
  return {"mousemove", to_string(point.x), to_string(point.y)};
}

Arguments starting_at(std::optional<Point> point) {
  Arguments arguments{"xdotool"};
  if (point) {
    append(arguments, move_to(*point));
  }
  return arguments;
}

/// X numbers the buttons from 1, and the wheel's directions from 4, in the order of the enums.
std::string number_of(MouseButton button) {
  return to_string(1 + static_cast<int>(button));
}

std::string number_of(ScrollDirection direction) {
  return to_string(4 + static_cast<int>(direction));
}

Arguments clicks(std::optional<Point> at, const std::string& button, std::uint32_t count) {
  auto arguments = starting_at(at);
  append(arguments, {"click", "--repeat", to_string(count), "--delay", "10", button});
  return arguments;
}

}  // namespace

Arguments command(const input::Move& move) {
  return starting_at(move.to);
}

Arguments command(const input::Click& click) {
  return clicks(click.at, number_of(click.button), click.count);
}

Arguments command(const input::Scroll& scroll) {
  return clicks(scroll.at, number_of(scroll.direction), scroll.amount);
}

Arguments command(const input::Drag& drag) {
  // Programs tell a drag from a click by the motion on the way.
  constexpr int steps = 8;
  const auto& [from, to, button] = drag;
  auto arguments = starting_at(from);
  append(arguments, {"mousedown", number_of(button)});
  for (int step = 1; step <= steps; ++step) {
    append(arguments, move_to({from.x + (to.x - from.x) * step / steps,
                               from.y + (to.y - from.y) * step / steps}));
    append(arguments, {"sleep", "0.01"});
  }
  append(arguments, {"mouseup", number_of(button)});
  return arguments;
}

Arguments command(const input::Key& press) {
  // The last '+' keeps xdotool from taking a name such as "Help" for its next command.
  std::string keys;
  std::istringstream names{press.key};
  for (std::string name; std::getline(names, name, '+');) {
    // People write ctrl+L for the key L, and xdotool would add Shift to make a capital.
    if (name.size() == 1 && name != press.key) {
      name[0] = static_cast<char>(std::tolower(name[0]));
    }
    keys += x_name(name) + '+';
  }
  return strike({keys});
}

Arguments strike(const Arguments& keys) {
  Arguments arguments{"xdotool", "key", "--delay", "4"};
  append(arguments, keys);
  return arguments;
}

}  // namespace hutch::x11::xdotool
