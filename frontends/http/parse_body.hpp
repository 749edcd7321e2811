#pragma once

#include <cstddef>

#include <hutch/frontends/http/waiting.hpp>
#include <hutch/messages/bytes.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/json_shape.hpp>

namespace hutch::http {

/// A parsed value takes some fifty times the bytes that it can be written in.
inline constexpr std::size_t max_json_values = 250'000;

/// `Fields::parse` of a JSON text. A large one is parsed on a pool thread, to delay no other
/// client.
template <class Fields>
Task<Result<Fields>> parse_body(Bytes text) {
  constexpr std::size_t max_quick_bytes = std::size_t{128} << 10;
  if (text.size() <= max_quick_bytes) {
    co_return Fields::parse(text.view());
  }
  auto parsed = off_loop<Result<Fields>>([text]() -> Result<Fields> {
    if (shape_of_json(text.view()).values > max_json_values) {
      return fail(Errc::invalid_argument, "The JSON has more than {} values; send it in parts",
                  max_json_values);
    }
    return guarded("Parsing JSON", [&] { return Fields::parse(text.view()); });
  });
  co_return co_await parsed;
}

}  // namespace hutch::http
