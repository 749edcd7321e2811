#include <sys/stat.h>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/mounts/host_walk.hpp>
#include <hutch/providers/parts/mounts/setuid_scan.hpp>
#include <hutch/storage/host_ids.hpp>

namespace hutch {

Result<Paths> find_setuid_places(const SetuidScan& scan) {
  HUTCH_LET(ids, host_ids());
  Paths found;
  const auto note_if_open = [&](const HostEntry& entry, mode_t others_rights) -> Result<void> {
    // An owner can give itself any right, and the sandbox's root can be any of its users.
    const uid_t owner = entry.status.stx_uid;
    if (owner != scan.user && ids->slots({.user = owner}).user == 0 &&
        (entry.status.stx_mode & others_rights) == 0) {
      return {};
    }
    if (found.size() == max_setuid_places) {
      return fail(Errc::mount_failed,
                  "It holds more than {} setuid or setgid files or closed directories; mount it "
                  "read-only, or mount a part of it",
                  max_setuid_places);
    }
    found.push_back(entry.path());
    return {};
  };
  const auto visit = [&](const HostEntry& entry) -> Result<bool> {
    if (const mode_t mode = entry.status.stx_mode;
        S_ISREG(mode) && (mode & (S_ISUID | S_ISGID)) != 0) {
      HUTCH_TRY(note_if_open(entry, S_IWGRP | S_IWOTH));
    }
    return true;
  };
  HUTCH_TRY(walk_host_directory({.top = scan.top,
                                 .skipped = scan.skipped,
                                 .stop = scan.stop,
                                 .visit = visit,
                                 .on_unsearched = [&](const HostEntry& directory) {
                                   return note_if_open(directory, S_IXGRP | S_IXOTH);
                                 }}));
  return found;
}

}  // namespace hutch
