#include <nlohmann/json.hpp>

#include <hutch/embed/computer.hpp>
#include <hutch/embed/tools/definition.hpp>

namespace hutch::tools {
namespace {

Computer computer_of(const Call& call) {
  return call.box.computer(call.until_stopped());
}

Point point_of(const Call& call, std::string_view x = "x", std::string_view y = "y") {
  return {call.arguments.number<std::int32_t>(x), call.arguments.number<std::int32_t>(y)};
}

Result<std::optional<Point>> optional_point_of(const Call& call) {
  const bool has_x = call.arguments.integer("x").has_value();
  if (has_x != call.arguments.integer("y").has_value()) {
    return fail(Errc::invalid_argument,
                "Give both 'x' and 'y', or neither for where the pointer is");
  }
  return has_x ? std::optional{point_of(call)} : std::nullopt;
}

MouseButton button_of(const Call& call) {
  return parse_mouse_button(call.arguments.text("button")).value_or(MouseButton::left);
}

Result<Input> click(const Call& call) {
  HUTCH_LET(at, optional_point_of(call));
  const auto count = call.arguments.integer("count").value_or(1);
  return input::Click{at, button_of(call), static_cast<std::uint32_t>(count)};
}

Result<Input> move_pointer(const Call& call) {
  return input::Move{point_of(call)};
}

Result<Input> drag(const Call& call) {
  return input::Drag{point_of(call, "from_x", "from_y"), point_of(call, "to_x", "to_y"),
                     button_of(call)};
}

Result<Input> scroll(const Call& call) {
  HUTCH_LET(at, optional_point_of(call));
  const input::Scroll usual;
  return input::Scroll{
      at, parse_scroll_direction(call.arguments.text("direction")).value_or(usual.direction),
      static_cast<std::uint32_t>(call.arguments.integer("amount").value_or(usual.amount))};
}

Result<Input> type_text(const Call& call) {
  return input::Type{call.arguments.text("text")};
}

Result<Input> press_key(const Call& call) {
  return input::Key{call.arguments.text("key")};
}

Answer read_and_send(Call call, Result<Input> (*read)(const Call&)) {
  HUTCH_CO_LET(given, read(call));
  HUTCH_AWAIT(computer_of(call).send_async(std::move(given)));
  co_return ToolResult{.text = "Done. Take a screenshot to see the effect."};
}

template <Result<Input> (*Read)(const Call&)>
Answer send_input(Call call) {
  return read_and_send(std::move(call), Read);
}

std::string describe(ScreenSize size) {
  return fmt::format("The screen is {}x{} pixels.", size.width, size.height);
}

Answer screenshot(Call call) {
  HUTCH_AWAIT_LET(shot, computer_of(call).screenshot_async());
  ToolResult result{.text = describe(shot.size)};
  result.image = ToolImage{"image/png", std::move(shot.png)};
  co_return result;
}

Answer screen_size(Call call) {
  HUTCH_AWAIT_LET(size, computer_of(call).screen_size_async());
  co_return result_of(describe(size), {{"width", size.width}, {"height", size.height}});
}

Parameter coordinate(std::string_view name, bool required) {
  const auto* meaning = name.ends_with('x') ? "Pixels from the left." : "Pixels from the top.";
  return {name, Type::integer, meaning, required, 0, 65535};
}

}  // namespace

std::vector<Definition> computer_tools() {
  const Need need{"computer", &Capabilities::computer};
  const Parameter button{
      .name = "button", .description = "By default left.", .choices = {"left", "middle", "right"}};
  const Parameter direction{.name = "direction",
                            .description = "By default down.",
                            .choices = {"up", "down", "left", "right"}};
  return {
      {.name = "computer_screenshot",
       .title = "Take a screenshot",
       .description = "Shows the sandbox's screen. Start programs on it with execute_command, in "
                      "the background.",
       .need = need,
       .run = screenshot},
      {.name = "computer_screen_size",
       .title = "Get the screen's size",
       .description = "Returns the width and height of the sandbox's screen, in pixels.",
       .need = need,
       .fields = {{"width", "integer"}, {"height", "integer"}},
       .run = screen_size},
      {.name = "computer_click",
       .title = "Click",
       .description = "Clicks at a point of the screen, or else where the pointer is.",
       .need = need,
       .effect = ToolEffect::runs,
       .parameters = {coordinate("x", false),
                      coordinate("y", false),
                      button,
                      {"count", Type::integer, "2 for a double click.", false, 1, 3}},
       .run = send_input<click>},
      {.name = "computer_move",
       .title = "Move the pointer",
       .description = "Moves the mouse pointer to a point of the screen.",
       .need = need,
       .effect = ToolEffect::adds,
       .parameters = {coordinate("x", true), coordinate("y", true)},
       .run = send_input<move_pointer>},
      {.name = "computer_drag",
       .title = "Drag",
       .description =
           "Presses a mouse button at one point of the screen and releases it at another.",
       .need = need,
       .effect = ToolEffect::runs,
       .parameters = {coordinate("from_x", true), coordinate("from_y", true),
                      coordinate("to_x", true), coordinate("to_y", true), button},
       .run = send_input<drag>},
      {.name = "computer_scroll",
       .title = "Scroll",
       .description =
           "Turns the mouse wheel at a point of the screen, or else where the pointer is.",
       .need = need,
       .effect = ToolEffect::adds,
       .parameters = {direction,
                      {"amount", Type::integer, "Notches; by default 3.", false, 1, 100},
                      coordinate("x", false),
                      coordinate("y", false)},
       .run = send_input<scroll>},
      {.name = "computer_type",
       .title = "Type",
       .description = "Types text on the keyboard. A line end presses Return. Keys go to the "
                      "window under the pointer.",
       .need = need,
       .effect = ToolEffect::runs,
       .parameters = {{"text", Type::text, "What to type, in any script.", true}},
       .run = send_input<type_text>},
      {.name = "computer_key",
       .title = "Press a key",
       .description = "Presses a key, or several together.",
       .need = need,
       .effect = ToolEffect::runs,
       .parameters = {{"key", Type::text, "X key names: Return, ctrl+c, alt+shift+Tab.", true}},
       .run = send_input<press_key>},
  };
}

}  // namespace hutch::tools
