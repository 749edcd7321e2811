#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <hutch/frontends/http/v1/fields.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/json_shape.hpp>

namespace hutch::http::v1 {
namespace {

bool is_text(const Json& json) {
  return json.is_string();
}

bool is_object(const Json& json) {
  return json.is_object();
}

template <bool (*IsItem)(const Json&)>
bool is_array_of(const Json& json) {
  return json.is_array() && std::all_of(json.begin(), json.end(), IsItem);
}

}  // namespace

struct Fields::Document {
  struct Object {
    const Json* json = nullptr;
    std::string prefix{};
    std::vector<std::string> known{};
  };

  Json root{};
  std::vector<Object> objects{};
  std::optional<Error> mistake{};
};

Result<Fields> Fields::parse(std::string_view body) {
  if (shape_of_json(body).depth > max_json_depth) {
    return fail(Errc::invalid_argument, "The JSON nests deeper than {} levels", max_json_depth);
  }
  const auto document = std::make_shared<Document>();
  document->root = body.empty() ? Json::object() : Json::parse(body, nullptr, false);
  if (!document->root.is_object()) {
    return fail(Errc::invalid_argument, "The body must be a JSON object{}",
                document->root.is_discarded() ? ", and is not valid JSON" : "");
  }
  return Fields{document, document->root, ""};
}

Fields::Fields(std::shared_ptr<Document> document, const Json& object, std::string prefix)
    : document_(std::move(document)), index_(document_->objects.size()) {
  document_->objects.push_back({.json = &object, .prefix = std::move(prefix)});
}

const Json* Fields::find(std::string_view name, bool (*has_type)(const Json&),
                         std::string_view type) {
  auto& object = document_->objects[index_];
  const auto found = object.json->find(object.known.emplace_back(name));
  if (found == object.json->end() || found->is_null()) {
    return nullptr;
  }
  if (!has_type(*found)) {
    reject(name, type);
    return nullptr;
  }
  return &*found;
}

void Fields::reject(std::string_view name, std::string_view must_be) {
  if (!document_->mistake) {
    const auto& prefix = document_->objects[index_].prefix;
    document_->mistake =
        fail(Errc::invalid_argument, "'{}{}' must be {}", prefix, name, must_be).value();
  }
}

void Fields::require_even_if_null(std::string_view name) {
  if (!document_->objects[index_].json->contains(name)) {
    reject(name, "given; null lifts the restriction");
  }
}

std::optional<std::string> Fields::text(std::string_view name) {
  const auto* json = find(name, is_text, "a string");
  return json != nullptr ? std::optional{json->get<std::string>()} : std::nullopt;
}

std::string Fields::required_text(std::string_view name) {
  auto value = text(name);
  if (!value) {
    reject(name, "given");
  }
  return std::move(value).value_or("");
}

std::optional<bool> Fields::flag(std::string_view name) {
  const auto is_flag = [](const Json& json) { return json.is_boolean(); };
  const auto* json = find(name, is_flag, "true or false");
  return json != nullptr ? std::optional{json->get<bool>()} : std::nullopt;
}

std::optional<std::uint64_t> Fields::integer(std::string_view name, std::uint64_t least,
                                             std::uint64_t most) {
  const auto type = fmt::format("a whole number from {} to {}", least, most);
  const auto is_whole = [](const Json& json) { return json.is_number_unsigned(); };
  const auto* json = find(name, is_whole, type);
  if (json == nullptr) {
    return std::nullopt;
  }
  const auto value = json->get<std::uint64_t>();
  if (value < least || value > most) {
    reject(name, type);
  }
  return value;
}

std::optional<double> Fields::positive_number(std::string_view name) {
  const auto is_positive = [](const Json& json) {
    return json.is_number() && json.get<double>() > 0;
  };
  const auto* json = find(name, is_positive, "a number above 0");
  return json != nullptr ? std::optional{json->get<double>()} : std::nullopt;
}

std::optional<Duration> Fields::milliseconds(std::string_view name) {
  const auto count = integer(name, 0, Duration{std::chrono::years{100}}.count());
  return count ? std::optional{Duration{*count}} : std::nullopt;
}

std::optional<std::vector<std::string>> Fields::texts(std::string_view name) {
  const auto* json = find(name, is_array_of<is_text>, "an array of strings");
  return json != nullptr ? std::optional{json->get<std::vector<std::string>>()} : std::nullopt;
}

std::map<std::string, std::string> Fields::text_map(std::string_view name) {
  const auto is_map = [](const Json& json) {
    return json.is_object() && std::all_of(json.begin(), json.end(), is_text);
  };
  const auto* json = find(name, is_map, "an object of strings");
  return json != nullptr ? json->get<Metadata>() : Metadata{};
}

std::optional<Fields> Fields::object(std::string_view name) {
  const auto* json = find(name, is_object, "an object");
  if (json == nullptr) {
    return std::nullopt;
  }
  return Fields{document_, *json, fmt::format("{}.", name)};
}

std::vector<Fields> Fields::objects(std::string_view name) {
  std::vector<Fields> items;
  if (const auto* json = find(name, is_array_of<is_object>, "an array of objects")) {
    for (const auto& item : *json) {
      items.push_back({document_, item, fmt::format("{}[{}].", name, items.size())});
    }
  }
  return items;
}

Result<void> Fields::check() const {
  for (const auto& object : document_->objects) {
    for (auto field = object.json->begin(); field != object.json->end(); ++field) {
      if (std::find(object.known.begin(), object.known.end(), field.key()) == object.known.end()) {
        return fail(Errc::invalid_argument, "There is no field '{}{}'. The fields are: {}",
                    object.prefix, field.key(), fmt::join(object.known, ", "));
      }
    }
  }
  return document_->mistake ? Failure{*document_->mistake} : Result<void>{};
}

}  // namespace hutch::http::v1
