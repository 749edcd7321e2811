#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/mounts/template_root.hpp>

namespace hutch {

std::vector<std::string> template_root(const TemplateInfo& image, const std::filesystem::path& tree,
                                       Stage& stage) {
  std::vector<std::string> arguments{"--uid", std::to_string(image.user.uid), "--gid",
                                     std::to_string(image.user.gid)};
  if (image.user.uid == 0) {
    // dpkg makes directories of mode 0 and reopens read-only files. The capability reaches only
    // files of the one mapped user, who could change their modes anyway.
    arguments.insert(arguments.end(), {"--cap-add", "CAP_DAC_OVERRIDE"});
  }
  for (const auto& layer : image.layers) {
    arguments.insert(arguments.end(), {"--overlay-src", stage.add(layer)});
  }
  // The kernel wants both folders on one mount, so they are staged as one.
  const std::filesystem::path staged = stage.add(tree);
  arguments.insert(arguments.end(),
                   {"--overlay", staged / private_layer_name, staged / "work", "/"});
  return arguments;
}

Result<void> check_overlay_complaint(std::string_view complaint) {
  if (complaint.find("Unknown option --overlay") != std::string_view::npos) {
    return fail(Errc::isolation_unavailable,
                "Templates need overlays, which this bubblewrap lacks; install bubblewrap 0.11 or "
                "newer");
  }
  if (complaint.find("overlay mount") != std::string_view::npos) {
    return fail(Errc::isolation_unavailable,
                "The kernel refused the template's overlay ({}); templates need Linux 5.11 or "
                "newer with the overlay module, and a state directory on a file system such as "
                "ext4, XFS or Btrfs",
                complaint);
  }
  return {};
}

}  // namespace hutch
