#include <hutch/embed/strict_start.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch {

Result<void> start_with_all_mounts(const Sandbox& box, const std::stop_token& stop) {
  HUTCH_LET(started, box.start({.stop = stop}));
  for (const MountState& state : started.mounts) {
    if (state.status == MountStatus::failed) {
      return fail(Errc::mount_failed, "The mount at {} failed: {}", state.mount.guest, state.error);
    }
  }
  return {};
}

}  // namespace hutch
