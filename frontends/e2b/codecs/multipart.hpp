#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <hutch/messages/error.hpp>

namespace hutch::e2b {

inline constexpr std::size_t max_part_header_bytes = std::size_t{16} << 10;

struct PartStart {
  std::string name{};
  std::string filename{};
};

struct PartData {
  std::string bytes{};
};

struct PartEnd {};

using PartEvent = std::variant<PartStart, PartData, PartEnd>;

/// Splits a `multipart/form-data` body as it arrives, holding back no more than a part's headers.
class MultipartReader {
 public:
  static Result<MultipartReader> for_content_type(std::string_view content_type);

  /// What these bytes complete.
  Result<std::vector<PartEvent>> feed(std::string_view bytes);

  /// Fails unless the closing boundary has come.
  Result<void> finish() const;

 private:
  enum class Place : std::uint8_t { preamble, headers, content, epilogue };

  explicit MultipartReader(std::string_view boundary);

  /// Each takes what it can off the front of `rest`, and says whether to go on.
  Result<bool> take_content(std::string_view& rest, std::vector<PartEvent>& events);
  Result<bool> take_headers(std::string_view& rest, std::vector<PartEvent>& events);

  std::string delimiter_;
  Place place_ = Place::preamble;
  /// The first boundary lacks the line break that the others begin with.
  std::string held_ = "\r\n";
};

}  // namespace hutch::e2b
