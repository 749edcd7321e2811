#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <hutch/messages/error.hpp>
#include <hutch/messages/time.hpp>

namespace hutch::tools {

enum class Type : std::uint8_t {
  text,
  /// A text that does not begin with `~`, which would name a directory of that name.
  path,
  integer,
  flag,
  seconds,
  /// The value is read as a flag or as a duration, whichever was given.
  flag_or_seconds,
  /// From one to `most` objects, whose members are `items`.
  objects,
};

/// One argument of a tool. Its schema and its checks both come from this.
struct Parameter {
  std::string_view name{};
  Type type = Type::text;
  std::string_view description{};
  bool required = false;
  /// For an integer.
  std::int64_t least = 0;
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
  /// For a text: all that it may be.
  std::vector<std::string_view> choices{};
  /// What other agents' tools call it. A call may use these names, and the schema leaves them out.
  std::vector<std::string_view> aliases{};
  std::vector<Parameter> items{};
};

/// The JSON Schema of an object with these members.
std::string input_schema(const std::vector<Parameter>& parameters);

/// A call's arguments, checked against the tool's parameters.
class Arguments {
 public:
  using Objects = std::shared_ptr<const std::vector<Arguments>>;
  using Value = std::variant<std::string, std::int64_t, bool, Duration, Objects>;

  /// Forgives what models get wrong harmlessly: a number, a boolean or an array in quotes, and
  /// `null` for what is optional. For anything else the message says what the tool takes.
  static Result<Arguments> parse(std::string_view json, const std::vector<Parameter>& parameters);

  bool has(std::string_view name) const { return values_.contains(name); }

  /// Empty if it was not given.
  std::string text(std::string_view name) const { return get<std::string>(name).value_or(""); }
  bool flag(std::string_view name) const { return get<bool>(name).value_or(false); }
  std::optional<std::int64_t> integer(std::string_view name) const {
    return get<std::int64_t>(name);
  }
  std::optional<Duration> duration(std::string_view name) const { return get<Duration>(name); }
  Objects objects(std::string_view name) const { return get<Objects>(name).value_or(nullptr); }

  /// An integer that is required.
  template <class T>
  T number(std::string_view name) const {
    return static_cast<T>(integer(name).value_or(0));
  }

 private:
  static Result<Arguments> from(nlohmann::json& object, const std::vector<Parameter>& parameters);
  static Result<Value> objects_from(nlohmann::json& given, const Parameter& parameter);

  template <class T>
  std::optional<T> get(std::string_view name) const {
    const auto found = values_.find(name);
    const T* value = found == values_.end() ? nullptr : std::get_if<T>(&found->second);
    return value == nullptr ? std::nullopt : std::optional{*value};
  }

  std::map<std::string_view, Value> values_;
};

}  // namespace hutch::tools
