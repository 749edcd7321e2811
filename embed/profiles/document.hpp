#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/fail.hpp>

namespace hutch::config {

/// A value from a file, a flag or an environment variable, with the place where it was written.
struct Value {
  enum class Kind : std::uint8_t { text, number, boolean, date, array, table };

  Kind kind = Kind::text;
  /// Its name in the table that holds it.
  std::string key{};
  /// Text, or the spelling of a number or a boolean.
  std::string text{};
  /// Of an array or a table, in the order written.
  std::vector<Value> items{};
  /// "FILE:LINE", or a flag's or a variable's name.
  std::string place{};
};

/// "a number", "an array" and so on.
std::string_view describe(Value::Kind kind);

/// The `invalid_config` error "PLACE: message".
template <class... Args>
Failure refuse(const Value& value, fmt::format_string<Args...> format, Args&&... args) {
  return fail(Errc::invalid_config, "{}: {}", value.place,
              fmt::format(format, std::forward<Args>(args)...));
}

/// The top table of a TOML file, which may be UTF-8 or UTF-16.
Result<Value> parse_document(std::string_view bytes, std::string_view file);

/// `text` as a TOML string.
std::string quote(std::string_view text);

/// `name` as a TOML key, quoted only if it must be.
std::string quote_key(std::string_view name);

}  // namespace hutch::config
