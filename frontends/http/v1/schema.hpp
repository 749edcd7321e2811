#pragma once

#include <chrono>
#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <hutch/frontends/json/write.hpp>

namespace hutch::http::v1 {

/// A JSON Schema for the OpenAPI document. It is immutable: each method returns a changed copy.
class Schema {
 public:
  explicit Schema(Json json);

  /// Adds a property to an object.
  Schema required(std::string_view name, const Schema& value) const;
  Schema optional(std::string_view name, const Schema& value) const;

  /// Adds a description, unless that is empty.
  Schema about(std::string_view description) const;
  Schema with(std::string_view keyword, Json value) const;
  Schema or_null() const;

  /// Makes a reference to this schema. It carries the schema along as `$definition`, which
  /// `openapi_document` moves to the document's components.
  Schema named(std::string_view name) const;

  const Json& json() const { return *json_; }

 private:
  std::shared_ptr<const Json> json_;
};

namespace schema {

Schema of_type(std::string_view type);
Schema text();
Schema integer();
Schema boolean();
Schema choice(const std::vector<std::string_view>& names);
Schema array_of(const Schema& item);
Schema one_of(const std::vector<Schema>& alternatives);
Schema all_of(const std::vector<Schema>& parts);

/// An object in a reply, to which a later version may add fields.
Schema object();

/// An object in a request, where an unknown field is refused.
Schema closed_object();

/// An object of one field.
Schema object(std::string_view name, const Schema& value);

/// A line of an event stream, as `event_line` writes it.
Schema event(std::string_view name);

template <class T>
Schema of();

/// Adds the fields of `T` to an object.
template <HasJsonFields T>
Schema with_fields(Schema object, bool with_output = true) {
  bool optional = false;
  if constexpr (requires { T::json_schema; }) {
    optional = T::json_schema.in_requests;
  }
  for_each_json_field<T>([&]<class Member>(std::string_view name, Member T::*,
                                           JsonField<T> field = {}) {
    if (field.form == JsonForm::inlined) {
      if constexpr (HasJsonFields<Member>) {
        object = with_fields<Member>(object);
      }
    } else if (field.form == JsonForm::optional_text) {
      object = object.optional(name, text().about(field.about));
    } else if (field.form == JsonForm::plain || (field.form == JsonForm::output && with_output)) {
      const auto value = (field.null_if ? of<Member>().or_null() : of<Member>()).about(field.about);
      object = optional ? object.optional(name, value) : object.required(name, value);
    }
  });
  return object;
}

template <class Enum>
Schema of_enum() {
  std::vector<std::string_view> names;
  for (const Enum value : named_values<Enum>()) {
    names.push_back(to_string(value));
  }
  return choice(names);
}

/// The schema of what `write_value` makes of a `T`.
template <class T>
Schema of() {
  if constexpr (Optional<T>) {
    return of<typename T::value_type>().or_null();
  } else if constexpr (requires { T::json_schema; }) {
    static const auto made = with_fields<T>(object()).named(T::json_schema.name);
    return made;
  } else if constexpr (HasJsonFields<T>) {
    return with_fields<T>(object());
  } else if constexpr (std::is_enum_v<T>) {
    return of_enum<T>();
  } else if constexpr (std::same_as<T, bool>) {
    return boolean();
  } else if constexpr (std::integral<T> || std::same_as<T, Duration>) {
    return integer();
  } else if constexpr (std::floating_point<T> || std::same_as<T, std::chrono::microseconds>) {
    return of_type("number");
  } else if constexpr (std::same_as<T, std::string>) {
    return text();
  } else {
    static_assert(std::same_as<T, std::vector<typename T::value_type>>);
    return array_of(of<typename T::value_type>());
  }
}

template <>
Schema of<Time>();
template <>
Schema of<Env>();
template <>
Schema of<Ending>();
template <>
Schema of<ExpiryAction>();
template <>
Schema of<Capabilities>();

}  // namespace schema
}  // namespace hutch::http::v1
