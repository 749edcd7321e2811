#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hutch {

/// The standard alphabet, with padding.
std::string to_base64(std::string_view bytes);

/// Takes the standard alphabet or the one for URLs, padded or not. Nothing if `text` is neither.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace hutch
