#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/messages/time.hpp>

namespace hutch::storage {

/// What a stored record is, and the version of it that this build writes and reads.
struct RecordFormat {
  std::string_view kind{};
  std::int64_t version = 1;
};

/// Named fields of any bytes, with a version and a checksum. JSON would take only UTF-8.
class Record {
 public:
  /// Refuses a damaged record, or one of another kind or a newer version. `what` names it.
  static Result<Record> decode(std::string_view bytes, RecordFormat format, std::string_view what);
  std::string encode(RecordFormat format) const;

  /// A key is a word, and may be added many times.
  void add(std::string_view key, std::string_view value);
  void add_number(std::string_view key, std::int64_t value);
  void add_time(std::string_view key, Time value);
  void add_map(std::string_view key, const std::map<std::string, std::string>& values);

  bool has(std::string_view key) const { return find(key) != nullptr; }

  /// The first value, which is empty if there is none.
  std::string text(std::string_view key) const;
  std::optional<std::int64_t> number(std::string_view key) const;
  std::optional<Time> time(std::string_view key) const;
  std::vector<std::string> list(std::string_view key) const;
  std::map<std::string, std::string> map(std::string_view key) const;

 private:
  const std::string* find(std::string_view key) const;

  std::vector<std::pair<std::string, std::string>> fields_;
};

}  // namespace hutch::storage
