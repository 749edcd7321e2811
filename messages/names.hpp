#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace hutch {

/// The names of an enum's consecutive values, starting at `First`.
template <auto First, std::size_t Count>
class EnumNames {
 public:
  using Enum = decltype(First);

  constexpr explicit EnumNames(std::array<std::string_view, Count> names) : names_(names) {}

  constexpr std::string_view name(Enum value) const {
    const auto index = static_cast<std::size_t>(value) - static_cast<std::size_t>(First);
    return index < Count ? names_[index] : "unknown";
  }

  constexpr std::optional<Enum> parse(std::string_view name) const {
    const auto found = std::find(names_.begin(), names_.end(), name);
    if (found == names_.end()) {
      return std::nullopt;
    }
    return static_cast<Enum>(static_cast<std::ptrdiff_t>(First) + (found - names_.begin()));
  }

 private:
  std::array<std::string_view, Count> names_;
};

template <auto First, class... Names>
constexpr EnumNames<First, sizeof...(Names)> enum_names(Names... names) {
  return EnumNames<First, sizeof...(Names)>{{names...}};
}

}  // namespace hutch
