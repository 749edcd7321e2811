#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <hutch/messages/error.hpp>

// A model's API refuses a whole conversation that holds one image which it cannot use. So an image
// is checked first. It is not decoded, because it comes from a sandbox.
namespace hutch::tools {

/// In base64 it is the 5 MiB that models' APIs take.
inline constexpr std::size_t max_image_bytes = std::size_t{3840} << 10;

/// The longest side that they take, in pixels.
inline constexpr std::uint32_t max_image_side = 8000;

struct ImageSize {
  std::uint32_t width = 0;
  std::uint32_t height = 0;
};

/// The media type of an image that models can see, or nothing.
std::string_view image_type(std::string_view start);

/// Refuses an image that is too large, cut off or damaged in its structure, and says what to do.
Result<ImageSize> check_image(std::string_view bytes);

}  // namespace hutch::tools
