#pragma once

#include <string>
#include <string_view>

#include <hutch/messages/computer.hpp>

namespace hutch::x11 {

/// Xvfb's frame buffer, an XWD file, as a PNG file. The sandbox can put anything there, so all but
/// a 24-bit picture of `size` is refused, and only its pixels are passed on.
Result<std::string> xwd_to_png(std::string_view xwd, ScreenSize size);

}  // namespace hutch::x11
