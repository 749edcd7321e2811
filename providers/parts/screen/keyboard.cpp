#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include <hutch/providers/parts/screen/keyboard.hpp>

namespace hutch::x11 {
namespace {

// Key codes above those of a PC's keyboard. The layout "pc" makes modifiers of a few.
constexpr int first_spare = 136;
constexpr int last_spare = 255;
constexpr int first_modifier = 203;
constexpr int last_modifier = 207;

char32_t take_character(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const int ones = std::countl_one(lead);
  const auto bytes = text.substr(0, std::max(ones, 1));
  char32_t character = lead & (0x7fU >> ones);
  for (const unsigned char byte : bytes.substr(1)) {
    character = character << 6 | (byte & 0x3fU);
  }
  text.remove_prefix(bytes.size());
  return character;
}

std::string symbol_of(char32_t character) {
  if (character == '\n' || character == '\r') {
    return "Return";
  }
  return character == '\t' ? "Tab" : fmt::format("U{:04X}", std::uint32_t{character});
}

}  // namespace

Keyboard::Keyboard() {
  for (int code = first_spare; code <= last_spare; ++code) {
    if (code < first_modifier || code > last_modifier) {
      spare_.push_back({.code = code});
    }
  }
}

std::vector<Keystrokes> Keyboard::plan(std::string_view text) {
  std::vector<Keystrokes> stretches;
  while (!text.empty()) {
    ++stretch_;
    auto& stretch = stretches.emplace_back();
    std::size_t taken = 0;
    while (!text.empty() && taken < spare_.size() / 2) {
      text.remove_prefix(text.starts_with("\r\n") ? 1 : 0);
      const auto character = take_character(text);
      if (character < 0x80) {
        stretch.keys.push_back(symbol_of(character));
        continue;
      }
      auto& key = key_for(character);
      taken += key.used_in == stretch_ ? 0 : 1;
      key.used_in = stretch_;
      stretch.keys.push_back(std::to_string(key.code));
    }
    // The keymap is loaded even if it is unchanged: the server may be new, or a command may have
    // loaded its own.
    if (taken > 0) {
      stretch.keymap = keymap();
    }
  }
  return stretches;
}

Keyboard::SpareKey& Keyboard::key_for(char32_t character) {
  auto key = std::ranges::find(spare_, character, &SpareKey::character);
  if (key == spare_.end()) {
    key = std::ranges::min_element(spare_, {}, &SpareKey::used_in);
    key->character = character;
  }
  return *key;
}

std::string Keyboard::keymap() const {
  std::string codes;
  std::string symbols;
  for (const auto& key : spare_) {
    if (key.character != 0) {
      codes += fmt::format("<H{0}> = {0};\n", key.code);
      symbols += fmt::format("key <H{}> {{ type = \"ONE_LEVEL\", [ {} ] }};\n", key.code,
                             symbol_of(key.character));
    }
  }
  return fmt::format(R"keymap(xkb_keymap {{
xkb_keycodes {{ include "evdev+aliases(qwerty)" {} }};
xkb_types {{ include "complete" }};
xkb_compat {{ include "complete" }};
xkb_symbols {{ include "pc+us" {} }};
}};
)keymap",
                     codes, symbols);
}

}  // namespace hutch::x11
