#pragma once

#include <cstddef>
#include <string_view>

namespace hutch {

/// What decides how much stack and memory it takes to parse a JSON text.
struct JsonShape {
  std::size_t depth = 0;
  /// The items of its arrays and objects. An empty one counts as having one.
  std::size_t values = 0;
};

/// Takes one pass and no memory, so it can come before parsing. The text need not be valid.
JsonShape shape_of_json(std::string_view json);

}  // namespace hutch
