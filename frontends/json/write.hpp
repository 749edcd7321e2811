#pragma once

#include <chrono>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <hutch/messages/command.hpp>
#include <hutch/messages/files.hpp>
#include <hutch/messages/json_fields.hpp>
#include <hutch/messages/sandbox.hpp>
#include <hutch/messages/timestamp.hpp>

// Each value has one JSON form, for `--json` and the HTTP API, which its `json_fields` describes.
// nlohmann-json finds `to_json` by itself: `Json json = result;`. What is absent is null, a time
// is RFC 3339 in UTC, a duration's name ends in `_ms`, and a size is in bytes.
namespace hutch {

using Json = nlohmann::json;

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

/// Every value of an enum that `to_string` has a name for.
template <class Enum>
std::vector<Enum> named_values() {
  const auto has_name = [](int number) {
    return to_string(static_cast<Enum>(number)) != "unknown";
  };
  std::vector<Enum> values;
  // An enum begins at 0 or at 1, and has no gaps.
  for (int number = has_name(0) ? 0 : 1; has_name(number); ++number) {
    values.push_back(static_cast<Enum>(number));
  }
  return values;
}

/// Puts a written member into its struct's object, as `form` says.
void add_field(Json& object, std::string_view name, Json value, JsonForm form);

// These templates take `Json` as a deduced type, so that only their callers need its definition.

template <class T>
void write_value(std::same_as<Json> auto& json, const T& value) {
  if constexpr (Optional<T>) {
    if (value) {
      write_value(json, *value);
    }
  } else if constexpr (std::is_enum_v<T>) {
    json = to_string(value);
  } else if constexpr (std::same_as<T, Time>) {
    json = format_time(value);
  } else if constexpr (std::same_as<T, Duration>) {
    json = value.count();
  } else if constexpr (std::same_as<T, std::chrono::microseconds>) {
    json = std::chrono::duration<double, std::milli>{value}.count();
  } else {
    json = value;
  }
}

/// Adds the fields of `value` to an object, except for those of the form `JsonForm::output`.
template <HasJsonFields T>
void write_fields(std::same_as<Json> auto& json, const T& value) {
  for_each_json_field<T>([&](std::string_view name, auto member, JsonField<T> field = {}) {
    if (field.form == JsonForm::output || field.form == JsonForm::hidden) {
      return;
    }
    std::remove_reference_t<decltype(json)> written;
    if (field.null_if == nullptr || !field.null_if(value)) {
      write_value(written, value.*member);
    }
    add_field(json, name, std::move(written), field.form);
  });
}

template <HasJsonFields T>
void to_json(std::same_as<Json> auto& json, const T& value) {
  write_fields(json, value);
}

/// Output becomes text. If retention cut a character, what is left of it counts as dropped.
void to_json(Json& json, const ExecResult& result);

/// Writes an array of the names of the capabilities that are present.
void to_json(Json& json, const Capabilities& capabilities);

/// The answer to a start: the sandbox's information, with `outcome` and `replaced`.
Json start_json(const SandboxInfo& info, const StartResult& result);

/// One line, without a line end. Unlike `Json::dump`, it replaces bytes that are not UTF-8.
std::string json_text(const Json& json);
std::string json_text(const ExecResult& result);

/// `{"error":{"code":...,"message":...}}`
std::string error_json_text(const Error& error);

}  // namespace hutch
