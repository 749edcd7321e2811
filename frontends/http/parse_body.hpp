#pragma once

#include <cstddef>
#include <string_view>

#include <hutch/frontends/http/waiting.hpp>
#include <hutch/messages/bytes.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/json/json_reader.hpp>
#include <hutch/platform/text/json_shape.hpp>

namespace hutch::http {

/// A parsed value takes some fifty times the bytes that it can be written in.
inline constexpr std::size_t max_json_values = 250'000;

/// Calls `parse` on a JSON text. A large one is parsed on a pool thread, to delay no other client.
inline Task<Result<JsonReader>> parse_body(
    Bytes text, Result<JsonReader> (*parse)(std::string_view) = JsonReader::parse) {
  constexpr std::size_t max_quick_bytes = std::size_t{128} << 10;
  if (text.size() <= max_quick_bytes) {
    co_return parse(text.view());
  }
  auto parsed = off_loop<Result<JsonReader>>([text, parse]() -> Result<JsonReader> {
    if (shape_of_json(text.view()).values > max_json_values) {
      return fail(Errc::invalid_argument, "The JSON has more than {} values; send it in parts",
                  max_json_values);
    }
    return guarded("Parsing JSON", [&] { return parse(text.view()); });
  });
  co_return co_await parsed;
}

}  // namespace hutch::http
