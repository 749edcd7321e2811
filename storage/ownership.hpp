#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

#include <hutch/storage/host_ids.hpp>
#include <hutch/storage/tree.hpp>
#include <hutch/storage/tree_walk.hpp>

// Whom files belong to on the host, when they come from an archive or from another tree.

namespace hutch::storage {

inline Owner owner_of(const struct stat& status) {
  return {.user = status.st_uid, .group = status.st_gid};
}

/// A mode without the bits that make a program run as its owner. A directory's stay.
inline mode_t without_setuid(mode_t mode) {
  return S_ISDIR(mode) ? mode : mode & ~mode_t{S_ISUID | S_ISGID};
}

/// Gives an entry to `owner`. A program must not come to run as someone other than the one who made
/// it setuid, so it loses those bits if that is a change.
Ownership given_to(Owner owner, const struct stat& status);

/// The slots of an entry in a sandbox's tree or a checkpoint. Refuses one that was stored with
/// other subordinate ids, whose owner would be lost.
Result<Owner> stored_slots(const HostIds& ids, const TreeEntry& entry);

/// For `CopyOptions::ownership`: a copy of such an entry has the same slots.
Result<Ownership> keep_slots(const HostIds& ids, const TreeEntry& entry);

/// What could not be kept of a tree that was imported.
struct OwnerLosses {
  std::uint64_t owners = 0;
  std::uint64_t setuid_programs = 0;

  bool any() const { return owners > 0 || setuid_programs > 0; }

  OwnerLosses& operator+=(const OwnerLosses& more);
};

/// "3 files lost their owners, and 1 program lost its setuid or setgid bit", or one of the two.
std::string describe(const OwnerLosses& losses);

/// Why an import with these ids loses owners, and the cure if there is one.
std::string why_owners_are_lost(const HostIds& ids);

/// Finds the host's ids for the entries of an import, and counts what is lost. An entry whose slot
/// has no id gets slot 0, and loses its setuid and setgid bits.
class OwnerPlacer {
 public:
  /// Without `keeps_setuid`, every entry loses them. `ids` must outlive this.
  OwnerPlacer(const HostIds& ids, bool keeps_setuid) : ids_(ids), keeps_setuid_(keeps_setuid) {}

  Ownership place(Owner slots, mode_t mode);

  const OwnerLosses& losses() const { return losses_; }

 private:
  const HostIds& ids_;
  bool keeps_setuid_;
  OwnerLosses losses_;
};

}  // namespace hutch::storage
