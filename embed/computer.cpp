#include <hutch/embed/call.hpp>
#include <hutch/embed/computer.hpp>
#include <hutch/embed/sandbox.hpp>

namespace hutch {

using detail::call;
using detail::in_turn;

Computer Sandbox::computer(CallOptions options) const {
  return Computer{target_, std::move(options)};
}

Pending<ScreenSize> Computer::screen_size_async() const {
  return call(target_, request::GetScreenSize{}, in_turn(options_));
}

Pending<Screenshot> Computer::screenshot_async() const {
  return call(target_, request::TakeScreenshot{}, in_turn(options_));
}

Pending<void> Computer::send_async(Input input) const {
  return call(target_, request::SendInput{std::move(input)}, in_turn(options_));
}

}  // namespace hutch
