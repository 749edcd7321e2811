#pragma once

#include <stop_token>

#include <hutch/messages/computer.hpp>

namespace hutch {

/// The `computer` capability of one run of a sandbox. Calls come from several pool threads at once
/// and may block until `stop` is requested. Each brings the screen up if it must.
class Desktop {
 public:
  virtual ~Desktop() = default;

  virtual Result<ScreenSize> size(const std::stop_token& stop) = 0;

  virtual Result<Screenshot> screenshot(const std::stop_token& stop) = 0;

  /// `input` is as the caller gave it; see `validate`.
  virtual Result<void> send(const Input& input, const std::stop_token& stop) = 0;
};

}  // namespace hutch
