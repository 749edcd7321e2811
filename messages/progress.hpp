#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace hutch {

/// How far a long import, export or download has come. `activity` is valid only during the call.
struct Progress {
  std::string_view activity{};
  std::uint64_t bytes_done = 0;
  /// The total is zero if it is unknown.
  std::uint64_t bytes_total = 0;
};

/// Receives progress on the thread that does the work.
using ProgressCallback = std::function<void(const Progress&)>;

}  // namespace hutch
