#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/frontends/json/write.hpp>

namespace hutch::http::v1 {

/// How deep a request's JSON may nest.
inline constexpr std::size_t max_json_depth = 32;

/// Reads a request's JSON object strictly. A reader gives nothing for a field that is absent or
/// null, and for one of the wrong type, which `check` then reports.
class Fields {
 public:
  /// An empty body counts as `{}`.
  static Result<Fields> parse(std::string_view body);

  std::optional<std::string> text(std::string_view name);
  std::string required_text(std::string_view name);
  std::optional<bool> flag(std::string_view name);
  std::optional<std::uint64_t> integer(
      std::string_view name, std::uint64_t least = 0,
      std::uint64_t most = std::numeric_limits<std::int64_t>::max());
  std::optional<double> positive_number(std::string_view name);
  std::optional<Duration> milliseconds(std::string_view name);
  std::optional<std::vector<std::string>> texts(std::string_view name);
  std::map<std::string, std::string> text_map(std::string_view name);
  std::optional<Fields> object(std::string_view name);
  std::vector<Fields> objects(std::string_view name);

  /// For a field whose null lifts a restriction, which leaving it out must not do.
  void require_even_if_null(std::string_view name);

  /// Records that a field is not what it `must_be`.
  void reject(std::string_view name, std::string_view must_be);

  /// The first mistake in the whole body, or a field that nobody asked for.
  Result<void> check() const;

 private:
  struct Document;

  Fields(std::shared_ptr<Document> document, const Json& object, std::string prefix);
  const Json* find(std::string_view name, bool (*has_type)(const Json&), std::string_view type);

  std::shared_ptr<Document> document_;
  std::size_t index_;
};

}  // namespace hutch::http::v1
