#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace hutch::docker {

/// Undoes the engine's framing of an attached container's output: a byte for the stream, three
/// unused, a big-endian length in four, and then the data. It keeps no data itself.
class Demux {
 public:
  /// Calls `take(is_stdout, data)` for each stretch of data in `bytes`.
  template <class Take>
  void feed(std::string_view bytes, Take take) {
    while (!bytes.empty()) {
      const auto part = bytes.substr(0, left_ > 0 ? left_ : header_size - header_.size());
      bytes.remove_prefix(part.size());
      if (left_ > 0) {
        left_ -= part.size();
        take(is_stdout_, part);
      } else if (header_.append(part).size() == header_size) {
        is_stdout_ = header_[0] == 1;
        for (const char byte : header_.substr(4)) {
          left_ = left_ << 8 | static_cast<std::uint8_t>(byte);
        }
        header_.clear();
      }
    }
  }

 private:
  static constexpr std::size_t header_size = 8;

  std::string header_;
  std::size_t left_ = 0;
  bool is_stdout_ = false;
};

}  // namespace hutch::docker
