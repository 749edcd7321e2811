#include <hutch/embed/strict_start.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch {

Result<void> check_all_mounted(const std::vector<MountState>& mounts) {
  for (const MountState& state : mounts) {
    if (state.status == MountStatus::failed) {
      return fail(Errc::mount_failed, "The mount at {} failed: {}", state.mount.guest, state.error);
    }
  }
  return {};
}

Result<void> start_with_all_mounts(const Sandbox& box, const std::stop_token& stop) {
  HUTCH_LET(started, box.start({.stop = stop}));
  return check_all_mounted(started.mounts);
}

}  // namespace hutch
