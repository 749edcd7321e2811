#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <hutch/frontends/http/v1/schema.hpp>

namespace hutch::http::v1 {

Schema::Schema(Json json) : json_(std::make_shared<const Json>(std::move(json))) {}

Schema Schema::required(std::string_view name, const Schema& value) const {
  Json changed = json();
  changed["properties"][std::string{name}] = value.json();
  changed["required"].push_back(name);
  return Schema(std::move(changed));
}

Schema Schema::optional(std::string_view name, const Schema& value) const {
  Json changed = json();
  changed["properties"][std::string{name}] = value.json();
  return Schema(std::move(changed));
}

Schema Schema::about(std::string_view description) const {
  return description.empty() ? *this : with("description", description);
}

Schema Schema::with(std::string_view keyword, Json value) const {
  Json changed = json();
  changed[std::string{keyword}] = std::move(value);
  return Schema(std::move(changed));
}

Schema Schema::or_null() const {
  return json().contains("type") ? with("type", Json::array({json().at("type"), "null"}))
                                 : schema::one_of({*this, schema::of_type("null")});
}

Schema Schema::named(std::string_view name) const {
  return Schema(Json::object())
      .with("$ref", fmt::format("#/components/schemas/{}", name))
      .with("$definition", json());
}

namespace schema {
namespace {

Schema combine(std::string_view keyword, const std::vector<Schema>& schemas) {
  Json list;
  for (const auto& one : schemas) {
    list.push_back(one.json());
  }
  return Schema(Json::object()).with(keyword, std::move(list));
}

}  // namespace

Schema of_type(std::string_view type) {
  return Schema(Json::object()).with("type", type);
}

Schema text() {
  return of_type("string");
}

Schema integer() {
  return of_type("integer");
}

Schema boolean() {
  return of_type("boolean");
}

Schema choice(const std::vector<std::string_view>& names) {
  return text().with("enum", names);
}

Schema array_of(const Schema& item) {
  return of_type("array").with("items", item.json());
}

Schema one_of(const std::vector<Schema>& alternatives) {
  return combine("oneOf", alternatives);
}

Schema all_of(const std::vector<Schema>& parts) {
  return combine("allOf", parts);
}

Schema object() {
  return of_type("object");
}

Schema closed_object() {
  return object().with("additionalProperties", false);
}

Schema object(std::string_view name, const Schema& value) {
  return object().required(name, value);
}

Schema event(std::string_view name) {
  return object("event", Schema(Json::object()).with("const", name));
}

template <>
Schema of<Time>() {
  return text().with("format", "date-time");
}

template <>
Schema of<Env>() {
  return object().with("additionalProperties", text().json()).named("Strings");
}

template <>
Schema of<Ending>() {
  return of_enum<Ending>().named("Ending");
}

template <>
Schema of<ExpiryAction>() {
  return of_enum<ExpiryAction>().named("ExpiryAction");
}

template <>
Schema of<Capabilities>() {
  std::vector<std::string_view> names;
  for_each_json_field<Capabilities>([&](std::string_view name, auto) { names.push_back(name); });
  return array_of(
      text()
          .about("The examples are all that there are now. A later version may add others")
          .with("examples", names)
          .named("Capability"));
}

}  // namespace schema
}  // namespace hutch::http::v1
