#include <algorithm>

#include <nlohmann/json.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/base64.hpp>
#include <hutch/platform/text/json_shape.hpp>
#include <hutch/platform/text/number.hpp>
#include <hutch/providers/e2b/wire/fields.hpp>

namespace hutch::e2b {
namespace {

using Json = nlohmann::json;

bool holds_only(const Json& container, Json::value_t type) {
  return std::all_of(container.begin(), container.end(),
                     [type](const Json& item) { return item.type() == type; });
}

}  // namespace

struct Fields::Document {
  Json root{};
  std::string complaint{};
};

Result<std::shared_ptr<Fields::Document>> Fields::read(std::string_view json) {
  // Measured before parsing, since the parser's own callback makes long arrays quadratic.
  if (shape_of_json(json).depth > std::size_t{max_json_depth}) {
    return fail(Errc::invalid_argument, "The JSON nests deeper than {} levels", max_json_depth);
  }
  auto document = std::make_shared<Document>();
  document->root = Json::parse(json.empty() ? "{}" : json, nullptr, false);
  if (document->root.is_discarded()) {
    return fail(Errc::invalid_argument, "The message is not valid JSON");
  }
  return document;
}

Result<Fields> Fields::parse(std::string_view json) {
  HUTCH_LET(document, read(json));
  if (!document->root.is_object()) {
    return fail(Errc::invalid_argument, "The message must be a JSON object");
  }
  return Fields{document, &document->root};
}

Result<Fields> Fields::parse_array(std::string_view json) {
  HUTCH_LET(document, read(json));
  auto items = std::exchange(document->root, Json::object());
  document->root["items"] = std::move(items);
  return Fields{document, &document->root};
}

const Json* Fields::find(std::string_view name) const {
  if (object_ == nullptr) {
    return nullptr;
  }
  const auto found = object_->find(name);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

bool Fields::expect(bool holds, std::string_view name, std::string_view what) const {
  if (!holds && document_->complaint.empty()) {
    document_->complaint = fmt::format("The field `{}` must be {}", name, what);
  }
  return holds;
}

Result<void> Fields::check() const {
  if (!document_->complaint.empty()) {
    return fail(Errc::invalid_argument, "{}", document_->complaint);
  }
  return {};
}

bool Fields::is_set(std::string_view name) const {
  const Json* value = find(name);
  return value != nullptr && (value->is_string() ? !text(name).empty() : !value->empty());
}

bool Fields::is_text(std::string_view name) const {
  const Json* value = find(name);
  return value != nullptr && value->is_string();
}

std::string Fields::text(std::string_view name) const {
  const Json* value = find(name);
  return value != nullptr && expect(value->is_string(), name, "a string")
             ? value->get<std::string>()
             : std::string{};
}

std::string Fields::bytes(std::string_view name) const {
  auto decoded = from_base64(text(name));
  return expect(decoded.has_value(), name, "base64") ? std::move(*decoded) : std::string{};
}

std::optional<bool> Fields::flag(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr || !expect(value->is_boolean(), name, "true or false")) {
    return std::nullopt;
  }
  return value->get<bool>();
}

std::optional<std::int64_t> Fields::integer(std::string_view name, std::int64_t least,
                                            std::int64_t most) const {
  const Json* value = find(name);
  if (value == nullptr) {
    return std::nullopt;
  }
  const auto digits = value->is_string() ? value->get<std::string>() : value->dump();
  const auto number = parse_number<std::int64_t>(digits);
  if (number && *number >= least && *number <= most) {
    return number;
  }
  expect(false, name, fmt::format("a whole number from {} to {}", least, most));
  return std::nullopt;
}

std::vector<std::string> Fields::texts(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr || !expect(value->is_array() && holds_only(*value, Json::value_t::string),
                                  name, "an array of strings")) {
    return {};
  }
  return value->get<std::vector<std::string>>();
}

std::map<std::string, std::string> Fields::text_map(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr || !expect(value->is_object() && holds_only(*value, Json::value_t::string),
                                  name, "an object of strings")) {
    return {};
  }
  return value->get<std::map<std::string, std::string>>();
}

Fields Fields::object(std::string_view name) const {
  const Json* value = find(name);
  const bool usable = value != nullptr && expect(value->is_object(), name, "an object");
  return {document_, usable ? value : nullptr};
}

std::vector<Fields> Fields::objects(std::string_view name) const {
  std::vector<Fields> items;
  const Json* value = find(name);
  if (value != nullptr && expect(value->is_array() && holds_only(*value, Json::value_t::object),
                                 name, "an array of objects")) {
    for (const Json& item : *value) {
      items.push_back({document_, &item});
    }
  }
  return items;
}

}  // namespace hutch::e2b
