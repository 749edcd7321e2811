#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hutch::http {

/// The standard alphabet, with padding.
std::string to_base64(std::string_view bytes);

/// Nothing if `text` is not base64 in the standard alphabet. The padding is optional.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace hutch::http
