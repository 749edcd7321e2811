#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <hutch/messages/error.hpp>

namespace hutch::e2b {

inline constexpr int max_json_depth = 32;

/// Reads a JSON object from an untrusted peer. A field that is absent or null reads as empty. So
/// does one of the wrong type, which `checked` then reports.
class Fields {
 public:
  /// An empty text counts as `{}`.
  static Result<Fields> parse(std::string_view json);

  /// Reads an array of objects, as the field "items".
  static Result<Fields> parse_array(std::string_view json);

  /// Whether the field is there, if only as `{}`.
  bool has(std::string_view name) const { return find(name) != nullptr; }

  /// Whether the field holds anything but an empty text, array or object.
  bool is_set(std::string_view name) const;

  bool is_text(std::string_view name) const;

  std::string text(std::string_view name) const;
  /// From base64.
  std::string bytes(std::string_view name) const;
  std::optional<bool> flag(std::string_view name) const;
  /// A number or, as Protobuf's JSON allows, a text of digits.
  std::optional<std::int64_t> integer(std::string_view name, std::int64_t least,
                                      std::int64_t most) const;
  std::vector<std::string> texts(std::string_view name) const;
  std::map<std::string, std::string> text_map(std::string_view name) const;
  Fields object(std::string_view name) const;
  std::vector<Fields> objects(std::string_view name) const;

  /// `invalid_argument` for the first field of the document that was not what it was read as.
  Result<void> check() const;

  /// `value`, which was made from the document, unless `check` fails.
  template <class T>
  Result<T> checked(T value) const {
    return check().map([&] { return std::move(value); });
  }

 private:
  struct Document;

  Fields(std::shared_ptr<Document> document, const nlohmann::json* object)
      : document_(std::move(document)), object_(object) {}

  static Result<std::shared_ptr<Document>> read(std::string_view json);
  const nlohmann::json* find(std::string_view name) const;
  bool expect(bool holds, std::string_view name, std::string_view what) const;

  std::shared_ptr<Document> document_;
  /// Null for an absent object.
  const nlohmann::json* object_;
};

}  // namespace hutch::e2b
