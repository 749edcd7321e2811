#include <hutch/messages/fail.hpp>
#include <hutch/storage/ownership.hpp>
#include <hutch/storage/path_text.hpp>

namespace hutch::storage {

Ownership given_to(Owner owner, const struct stat& status) {
  return {.owner = owner,
          .mode = owner == owner_of(status) ? status.st_mode : without_setuid(status.st_mode)};
}

Result<Owner> stored_slots(const HostIds& ids, const TreeEntry& entry) {
  // Subordinate ids lie above this one, and a user namespace shows those that it lacks as this one.
  constexpr uid_t overflow_id = 65534;
  const Owner slots = ids.slots(owner_of(entry.status));
  const uid_t user = entry.status.st_uid;
  if (slots.user == 0 && user != ids.own.user && user >= overflow_id) {
    return fail(Errc::permission_denied,
                "{} belongs to none of this user's subordinate ids. Give the user the ranges in "
                "/etc/subuid and /etc/subgid that it was stored with",
                quoted_path(entry.is_root() ? entry.name : entry.path));
  }
  return slots;
}

Result<Ownership> keep_slots(const HostIds& ids, const TreeEntry& entry) {
  HUTCH_LET(slots, stored_slots(ids, entry));
  return given_to(ids.on_host(slots), entry.status);
}

OwnerLosses& OwnerLosses::operator+=(const OwnerLosses& more) {
  owners += more.owners;
  setuid_programs += more.setuid_programs;
  return *this;
}

std::string describe(const OwnerLosses& losses) {
  const auto part = [](std::uint64_t count, const char* one, const char* many) {
    return count == 0 ? "" : fmt::format("{} {}", count, count == 1 ? one : many);
  };
  const auto owners = part(losses.owners, "file lost its owner", "files lost their owners");
  const auto programs = part(losses.setuid_programs, "program lost its setuid or setgid bit",
                             "programs lost their setuid or setgid bits");
  return owners + (owners.empty() || programs.empty() ? "" : ", and ") + programs;
}

std::string why_owners_are_lost(const HostIds& ids) {
  return ids.subordinate ? "an id above 65,535 does not exist in a sandbox" : ids.shortfall;
}

Ownership OwnerPlacer::place(Owner slots, mode_t mode) {
  const Owner owner = ids_.on_host(slots);
  const bool is_kept = ids_.slots(owner) == slots;
  const mode_t given = is_kept && keeps_setuid_ ? mode : without_setuid(mode);
  losses_.owners += is_kept ? 0 : 1;
  losses_.setuid_programs += S_ISREG(mode) && given != mode ? 1 : 0;
  return {.owner = owner, .mode = given};
}

}  // namespace hutch::storage
