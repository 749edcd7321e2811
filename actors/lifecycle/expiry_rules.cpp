#include <algorithm>

#include <hutch/actors/lifecycle/expiry_rules.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/units.hpp>

namespace hutch {
namespace {

Result<void> check_length(std::string_view what, std::optional<Duration> asked,
                          std::optional<Duration> granted) {
  if (asked && granted && *asked > *granted) {
    return fail(Errc::permission_denied,
                "The sandbox's {} limit can be at most {}; ask for less, or raise it in the "
                "profile or the session callback",
                what, format_duration(*granted));
  }
  return {};
}

}  // namespace

Result<void> check_within(const Expiry& asked, const Expiry& granted) {
  HUTCH_TRY(check_length("idle", asked.idle, granted.idle));
  HUTCH_TRY(check_length("lifetime", asked.lifetime, granted.lifetime));
  if (asked.idle && granted.idle && asked.on_idle < granted.on_idle) {
    return fail(Errc::permission_denied,
                "The sandbox's on_idle is '{}', and a session cannot make that the milder '{}'",
                to_string(granted.on_idle), to_string(asked.on_idle));
  }
  return {};
}

void cap_lifetime(SessionRecord& record, const Expiry& granted, Time now) {
  if (!granted.lifetime) {
    return;
  }
  const auto end =
      record.created_at + std::min<Duration>(*granted.lifetime, std::chrono::years{100});
  const bool spent = end <= now && granted.on_lifetime != ExpiryAction::destroy;
  if (spent || (record.expires_at && *record.expires_at < end)) {
    return;
  }
  auto& expiry = record.options.expiry;
  // One alarm stands for both limits, so it takes the more final of their actions.
  expiry.on_lifetime =
      record.expires_at ? std::max(expiry.on_lifetime, granted.on_lifetime) : granted.on_lifetime;
  expiry.lifetime = granted.lifetime;
  record.expires_at = end;
}

}  // namespace hutch
