#include <hutch/messages/error.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/names.hpp>

namespace hutch {
namespace {

constexpr auto errc_names = enum_names<Errc::destroyed>(
    "destroyed", "feature_not_supported", "no_sandbox", "not_ready", "start_failed", "stop_failed",
    "destroy_failed", "hook_failed", "mount_failed", "isolation_unavailable", "sandbox_lost",
    "node_unavailable", "invalid_argument", "invalid_config", "not_found", "already_exists",
    "permission_denied", "timeout", "cancelled", "resource_exhausted", "internal", "files_lost");

}  // namespace

std::string_view to_string(Errc code) {
  return errc_names.name(code);
}

std::optional<Errc> parse_errc(std::string_view name) {
  return errc_names.parse(name);
}

Failure unsupported(std::string_view feature) {
  return Failure{Error{.code = Errc::feature_not_supported,
                       .message = fmt::format("Sandbox does not support {}", feature),
                       .feature = std::string{feature}}};
}

}  // namespace hutch
