#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/volume.hpp>

namespace hutch {
namespace {

constexpr std::string_view volume_prefix = "volume:";

}  // namespace

Result<void> validate_volume_name(std::string_view name) {
  const auto fits = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '_' || letter == '-';
  };
  if (name.empty() || name.size() > max_volume_name_bytes || !std::ranges::all_of(name, fits)) {
    return fail(Errc::invalid_argument, "A volume's name is 1 to {} letters, digits, '_' and '-'",
                max_volume_name_bytes);
  }
  return {};
}

Mount volume_mount(std::string_view name, std::string guest, bool read_only) {
  return {.host = fmt::format("{}{}", volume_prefix, name),
          .guest = std::move(guest),
          .read_only = read_only};
}

std::optional<std::string> volume_named_by(std::string_view host) {
  if (!host.starts_with(volume_prefix)) {
    return std::nullopt;
  }
  return std::string{host.substr(volume_prefix.size())};
}

}  // namespace hutch
