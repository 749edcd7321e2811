#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/storage/owner.hpp>

namespace hutch {

/// The ids on the host that stand for the slots of this user's sandboxes. See `slot_of`.
struct HostIds {
  /// Slot 0.
  Owner own{};
  /// Slot 1, which the others follow. Without it, a sandbox has one user.
  std::optional<Owner> subordinate{};
  /// Why there is no `subordinate`, and the cure.
  std::string shortfall{};
  /// A user namespace in which each of these ids is itself, so that a process that enters it has
  /// root's rights over their files. There is one whenever there is a `subordinate`, and for root
  /// wherever user namespaces are allowed.
  Fd user_namespace{};

  /// The host's id for a user's slot and a group's. One that has none gets `own`.
  Owner on_host(Owner slots) const;

  /// The reverse. An id that is no sandbox's gets slot 0.
  Owner slots(Owner on_host) const;
};

/// Is worked out once for each user that this process runs as. It fails only when the machine is
/// short of something for the moment.
Result<std::shared_ptr<const HostIds>> host_ids();

/// The first id of the first range in the text of /etc/subuid or /etc/subgid that belongs to the
/// user of this name or number, and is long enough for a sandbox.
std::optional<std::uint32_t> find_subordinate_range(std::string_view text, std::string_view name,
                                                    uid_t number);

}  // namespace hutch
