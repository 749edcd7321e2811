#include <nlohmann/json.hpp>

#include <hutch/frontends/http/v1/call.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http::v1 {
namespace {

/// The provider knows the real bounds. This only keeps a number from wrapping around.
constexpr std::uint64_t max_number = std::numeric_limits<std::int32_t>::max();

std::optional<Point> read_optional_point(Fields& fields, const std::string& prefix = {}) {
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

Point read_point(Fields& fields, const std::string& prefix = {}) {
  const auto point = read_optional_point(fields, prefix);
  if (!point) {
    fields.reject(prefix + "x", "given");
  }
  return point.value_or(Point{});
}

std::uint32_t read_count(Fields& fields, std::string_view name, std::uint32_t otherwise) {
  return static_cast<std::uint32_t>(fields.integer(name, 1, max_number).value_or(otherwise));
}

MouseButton read_button(Fields& fields) {
  const auto button = parse_mouse_button(fields.text("button").value_or("left"));
  if (!button) {
    fields.reject("button", "left, middle or right");
  }
  return button.value_or(MouseButton::left);
}

Input read_move(Fields& fields) {
  return input::Move{read_point(fields)};
}

Input read_click(Fields& fields) {
  return input::Click{read_optional_point(fields), read_button(fields),
                      read_count(fields, "count", input::Click{}.count)};
}

Input read_drag(Fields& fields) {
  return input::Drag{read_point(fields, "from_"), read_point(fields, "to_"), read_button(fields)};
}

Input read_scroll(Fields& fields) {
  const auto direction = parse_scroll_direction(fields.text("direction").value_or("down"));
  if (!direction) {
    fields.reject("direction", "up, down, left or right");
  }
  return input::Scroll{read_optional_point(fields), direction.value_or(ScrollDirection::down),
                       read_count(fields, "amount", input::Scroll{}.amount)};
}

Input read_typing(Fields& fields) {
  return input::Type{fields.required_text("text")};
}

Input read_key_press(Fields& fields) {
  return input::Key{fields.required_text("key")};
}

Reply send_input(Call call, Input (*read)(Fields&)) {
  HUTCH_AWAIT_LET(fields, call.body());
  auto input = read(fields);
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(sandbox, call.find());
  const auto computer = sandbox.computer(call.until_left());
  HUTCH_AWAIT(computer.send_async(std::move(input)));
  co_return no_content();
}

template <Input (*Read)(Fields&)>
Reply input_route(Call call) {
  return send_input(call, Read);
}

Reply screen_size(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  const auto computer = sandbox.computer(call.until_left());
  HUTCH_AWAIT_LET(size, computer.screen_size_async());
  const Json json{{"width", size.width}, {"height", size.height}};
  co_return ok(json);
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
      {"GET", "/v1/sandboxes/{name}/computer/screen", token, screen_size, {"wake"}},
      {"GET", "/v1/sandboxes/{name}/computer/screenshot", token, screenshot, {"wake"}},
      {"POST", "/v1/sandboxes/{name}/computer/move", token, input_route<read_move>, {"wake"}},
      {"POST", "/v1/sandboxes/{name}/computer/click", token, input_route<read_click>, {"wake"}},
      {"POST", "/v1/sandboxes/{name}/computer/drag", token, input_route<read_drag>, {"wake"}},
      {"POST", "/v1/sandboxes/{name}/computer/scroll", token, input_route<read_scroll>, {"wake"}},
      {"POST", "/v1/sandboxes/{name}/computer/type", token, input_route<read_typing>, {"wake"}},
      {"POST", "/v1/sandboxes/{name}/computer/key", token, input_route<read_key_press>, {"wake"}},
  };
}

}  // namespace hutch::http::v1
