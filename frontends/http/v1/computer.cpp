#include <nlohmann/json.hpp>

#include <hutch/frontends/http/v1/call.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http::v1 {
namespace {

/// The provider knows the real bounds. This only keeps a number from wrapping around.
constexpr std::int64_t max_number = std::numeric_limits<std::int32_t>::max();

std::optional<Point> read_optional_point(const JsonReader& fields, const std::string& prefix = {}) {
  const auto x = fields.integer(prefix + "x", 0, max_number);
  const auto y = fields.integer(prefix + "y", 0, max_number);
  if (x && y) {
    return Point{static_cast<std::int32_t>(*x), static_cast<std::int32_t>(*y)};
  }
  if (x || y) {
    fields.reject(prefix + (x ? "y" : "x"), "given too");
  }
  return std::nullopt;
}

Point read_point(const JsonReader& fields, const std::string& prefix = {}) {
  const auto point = read_optional_point(fields, prefix);
  if (!point) {
    fields.reject(prefix + "x", "given");
  }
  return point.value_or(Point{});
}

std::uint32_t read_count(const JsonReader& fields, std::string_view name, std::uint32_t otherwise) {
  return static_cast<std::uint32_t>(fields.integer(name, 1, max_number).value_or(otherwise));
}

MouseButton read_button(const JsonReader& fields) {
  const auto button = parse_mouse_button(fields.optional_text("button").value_or("left"));
  if (!button) {
    fields.reject("button", "left, middle or right");
  }
  return button.value_or(MouseButton::left);
}

Input read_move(const JsonReader& fields) {
  return input::Move{read_point(fields)};
}

Input read_click(const JsonReader& fields) {
  return input::Click{read_optional_point(fields), read_button(fields),
                      read_count(fields, "count", input::Click{}.count)};
}

Input read_drag(const JsonReader& fields) {
  return input::Drag{read_point(fields, "from_"), read_point(fields, "to_"), read_button(fields)};
}

Input read_scroll(const JsonReader& fields) {
  const auto direction = parse_scroll_direction(fields.optional_text("direction").value_or("down"));
  if (!direction) {
    fields.reject("direction", "up, down, left or right");
  }
  return input::Scroll{read_optional_point(fields), direction.value_or(ScrollDirection::down),
                       read_count(fields, "amount", input::Scroll{}.amount)};
}

Input read_typing(const JsonReader& fields) {
  return input::Type{fields.required_text("text")};
}

Input read_key_press(const JsonReader& fields) {
  return input::Key{fields.required_text("key")};
}

Reply send_input(Call call, Input (*read)(const JsonReader&)) {
  HUTCH_AWAIT_LET(fields, call.body());
  auto input = read(fields);
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(sandbox, call.find());
  const auto computer = sandbox.computer(call.until_left());
  HUTCH_AWAIT(computer.send_async(std::move(input)));
  co_return no_content();
}

template <Input (*Read)(const JsonReader&)>
Reply input_route(Call call) {
  return send_input(call, Read);
}

Reply screen_size(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  const auto computer = sandbox.computer(call.until_left());
  HUTCH_AWAIT_LET(size, computer.screen_size_async());
  co_return ok(size);
}

Reply screenshot(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  const auto computer = sandbox.computer(call.until_left());
  HUTCH_AWAIT_LET(shot, computer.screenshot_async());
  Response response{.body = std::move(shot.png)};
  response.headers.emplace_back("Content-Type", "image/png");
  response.headers.emplace_back("Cache-Control", "no-store");
  co_return response;
}

}  // namespace

std::vector<Operation> computer_operations() {
  using enum Audience;
  using namespace schema;
  const auto pixel = integer().with("minimum", 0);
  const auto count = integer().with("minimum", 1);
  const auto button = choice({"left", "middle", "right"});
  const auto at_point = closed_object().optional("x", pixel).optional("y", pixel);
  return {
      {.route = {"GET", "/v1/sandboxes/{name}/computer/screen", token, screen_size},
       .id = "screenSize",
       .summary = "The screen's size in pixels",
       .query = {wake_parameter},
       .reply = of<ScreenSize>()},
      {.route = {"GET", "/v1/sandboxes/{name}/computer/screenshot", token, screenshot},
       .id = "screenshot",
       .summary = "A picture of the screen",
       .query = {wake_parameter},
       .raw_reply = "image/png"},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/move", token, input_route<read_move>},
       .id = "moveMouse",
       .summary = "Move the pointer",
       .query = {wake_parameter},
       .body = closed_object().required("x", pixel).required("y", pixel)},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/click", token, input_route<read_click>},
       .id = "click",
       .summary = "Click at a point, or where the pointer is",
       .query = {wake_parameter},
       .body = at_point.optional("button", button).optional("count", count.with("maximum", 3))},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/drag", token, input_route<read_drag>},
       .id = "drag",
       .summary = "Move the pointer with a button held",
       .query = {wake_parameter},
       .body = closed_object()
                   .required("from_x", pixel)
                   .required("from_y", pixel)
                   .required("to_x", pixel)
                   .required("to_y", pixel)
                   .optional("button", button)},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/scroll", token, input_route<read_scroll>},
       .id = "scroll",
       .summary = "Turn the wheel, by default three notches down",
       .query = {wake_parameter},
       .body = at_point.optional("direction", choice({"up", "down", "left", "right"}))
                   .optional("amount", count.with("maximum", 100))},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/type", token, input_route<read_typing>},
       .id = "typeText",
       .summary = "Type up to 16 KiB of text",
       .query = {wake_parameter},
       .body = closed_object().required("text", text())},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/key", token, input_route<read_key_press>},
       .id = "pressKey",
       .summary = "Press keys together, such as ctrl+c",
       .query = {wake_parameter},
       .body = closed_object().required("key", text())},
  };
}

}  // namespace hutch::http::v1
