#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <hutch/providers/parts/file_service/server/root.hpp>

namespace hutch::file_server {

/// Gives a file new content and changes nothing else about it, as `FileWrite::preserve` describes.
/// A missing file is made, with `mode`.
Outcome<void> rewrite(const Root& root, const std::string& path, std::string_view content,
                      std::optional<std::uint32_t> mode);

}  // namespace hutch::file_server
