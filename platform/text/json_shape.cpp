#include <algorithm>

#include <hutch/platform/text/json_shape.hpp>

namespace hutch {

JsonShape shape_of_json(std::string_view json) {
  JsonShape shape;
  std::size_t depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char letter = json[at];
    if (letter == '"') {
      quoted = !quoted;
    } else if (quoted) {
      at += letter == '\\' ? 1 : 0;
    } else if (letter == ',') {
      ++shape.values;
    } else if (letter == '[' || letter == '{') {
      ++shape.values;
      shape.depth = std::max(shape.depth, ++depth);
    } else if (depth > 0 && (letter == ']' || letter == '}')) {
      --depth;
    }
  }
  return shape;
}

}  // namespace hutch
