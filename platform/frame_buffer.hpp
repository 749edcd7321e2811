#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace hutch {

/// Cuts a byte stream into frames, however it arrives. It is all in this header because the static
/// guest links no library.
///
/// `parse(bytes)` looks at the unread bytes. It returns an error, an empty optional if the first
/// frame is not all there yet, or that frame, which it then takes off the front of `bytes`.
template <auto parse>
class FrameBuffer {
 public:
  /// Ends the life of any view that an earlier frame holds.
  void feed(std::string_view bytes) { bytes_.erase(0, std::exchange(taken_, 0)).append(bytes); }

  /// The next frame, or nothing until more is fed. An error is final.
  auto next() {
    auto unread = std::string_view{bytes_}.substr(taken_);
    auto frame = parse(unread);
    taken_ = bytes_.size() - unread.size();
    return frame;
  }

  /// Whether all that was fed has been handed out.
  bool empty() const { return taken_ == bytes_.size(); }

 private:
  std::string bytes_;
  std::size_t taken_ = 0;
};

}  // namespace hutch
