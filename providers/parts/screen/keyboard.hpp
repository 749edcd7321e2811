#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hutch::x11 {

/// A stretch of text, ready to be typed.
struct Keystrokes {
  /// What xkbcomp must load first, if anything.
  std::string keymap{};
  /// Arguments for `xdotool key`.
  std::vector<std::string> keys{};
};

/// A US keyboard whose spare keys are given to the other characters that are typed.
///
/// xdotool would bind a key just while it presses it, and a program that is slow to look the key up
/// then gets the wrong character or none. Here a key keeps its character for as long as it can.
class Keyboard {
 public:
  Keyboard();

  /// `text` is valid UTF-8. No stretch takes a key from the one before it.
  std::vector<Keystrokes> plan(std::string_view text);

 private:
  struct SpareKey {
    int code = 0;
    char32_t character = 0;
    /// The number of the last stretch that used it.
    std::uint64_t used_in = 0;
  };

  SpareKey& key_for(char32_t character);
  std::string keymap() const;

  std::vector<SpareKey> spare_;
  std::uint64_t stretch_ = 0;
};

}  // namespace hutch::x11
