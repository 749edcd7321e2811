#pragma once

#include <string_view>

#include <hutch/embed/templates/building/recipe.hpp>
#include <hutch/messages/error.hpp>

namespace hutch::building {

/// Reads a Dockerfile. An instruction that only describes an image makes no step. An error names
/// its line.
Result<Recipe> parse_dockerfile(std::string_view text);

}  // namespace hutch::building
