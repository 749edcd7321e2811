#include <nlohmann/json.hpp>

#include <hutch/frontends/http/v1/call.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http::v1 {
namespace {

/// The provider knows the real bounds. This only keeps a number from wrapping around.
constexpr std::int64_t max_number = std::numeric_limits<std::int32_t>::max();

std::optional<Point> read_optional_point(const BodyReader& fields, const std::string& prefix = {},
                                         bool required = false) {
  const FieldNote pixel{.required = required,
                        .type = [] { return schema::integer().with("minimum", 0); }};
  const auto x = fields.integer(prefix + "x", 0, max_number, pixel);
  const auto y = fields.integer(prefix + "y", 0, max_number, pixel);
  if (x && y) {
    return Point{static_cast<std::int32_t>(*x), static_cast<std::int32_t>(*y)};
  }
  if (x || y) {
    fields.json().reject(prefix + (x ? "y" : "x"), "given too");
  }
  return std::nullopt;
}

Point read_point(const BodyReader& fields, const std::string& prefix = {}) {
  const auto point = read_optional_point(fields, prefix, /*required=*/true);
  if (!point) {
    fields.json().reject(prefix + "x", "given");
  }
  return point.value_or(Point{});
}

template <int Most>
std::uint32_t read_count(const BodyReader& fields, std::string_view name, std::uint32_t otherwise) {
  const auto type = [] { return schema::integer().with("minimum", 1).with("maximum", Most); };
  return static_cast<std::uint32_t>(
      fields.integer(name, 1, max_number, {.type = type}).value_or(otherwise));
}

MouseButton read_button(const BodyReader& fields) {
  const auto type = [] { return schema::choice({"left", "middle", "right"}); };
  const auto button = parse_mouse_button(fields.text("button", {.type = type}).value_or("left"));
  if (!button) {
    fields.json().reject("button", "left, middle or right");
  }
  return button.value_or(MouseButton::left);
}

Input read_move(const BodyReader& fields) {
  return input::Move{read_point(fields)};
}

Input read_click(const BodyReader& fields) {
  return input::Click{read_optional_point(fields), read_button(fields),
                      read_count<3>(fields, "count", input::Click{}.count)};
}

Input read_drag(const BodyReader& fields) {
  return input::Drag{read_point(fields, "from_"), read_point(fields, "to_"), read_button(fields)};
}

Input read_scroll(const BodyReader& fields) {
  const auto type = [] { return schema::choice({"up", "down", "left", "right"}); };
  const auto direction =
      parse_scroll_direction(fields.text("direction", {.type = type}).value_or("down"));
  if (!direction) {
    fields.json().reject("direction", "up, down, left or right");
  }
  return input::Scroll{read_optional_point(fields), direction.value_or(ScrollDirection::down),
                       read_count<100>(fields, "amount", input::Scroll{}.amount)};
}

Input read_typing(const BodyReader& fields) {
  return input::Type{fields.required_text("text")};
}

Input read_key_press(const BodyReader& fields) {
  return input::Key{fields.required_text("key")};
}

template <Input (*Read)(const BodyReader&)>
Reply send_input(Call call) {
  HUTCH_AWAIT_LET(input, call.body(Read));
  HUTCH_AWAIT_LET(sandbox, call.find());
  const auto computer = sandbox.computer(call.until_left());
  HUTCH_AWAIT(computer.send_async(std::move(input)));
  co_return no_content();
}

Answer<ScreenSize> screen_size(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  const auto computer = sandbox.computer(call.until_left());
  co_return co_await computer.screen_size_async();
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
  return {
      {.route = {"GET", "/v1/sandboxes/{name}/computer/screen", token, screen_size},
       .id = "screenSize",
       .summary = "The screen's size in pixels",
       .query = {wake_parameter}},
      {.route = {"GET", "/v1/sandboxes/{name}/computer/screenshot", token, screenshot},
       .id = "screenshot",
       .summary = "A picture of the screen",
       .query = {wake_parameter},
       .raw_reply = "image/png"},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/move", token, send_input<read_move>},
       .id = "moveMouse",
       .summary = "Move the pointer",
       .query = {wake_parameter},
       .body = body_schema<read_move>()},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/click", token, send_input<read_click>},
       .id = "click",
       .summary = "Click at a point, or where the pointer is",
       .query = {wake_parameter},
       .body = body_schema<read_click>()},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/drag", token, send_input<read_drag>},
       .id = "drag",
       .summary = "Move the pointer with a button held",
       .query = {wake_parameter},
       .body = body_schema<read_drag>()},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/scroll", token, send_input<read_scroll>},
       .id = "scroll",
       .summary = "Turn the wheel, by default three notches down",
       .query = {wake_parameter},
       .body = body_schema<read_scroll>()},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/type", token, send_input<read_typing>},
       .id = "typeText",
       .summary = "Type up to 16 KiB of text",
       .query = {wake_parameter},
       .body = body_schema<read_typing>()},
      {.route = {"POST", "/v1/sandboxes/{name}/computer/key", token, send_input<read_key_press>},
       .id = "pressKey",
       .summary = "Press keys together, such as ctrl+c",
       .query = {wake_parameter},
       .body = body_schema<read_key_press>()},
  };
}

}  // namespace hutch::http::v1
