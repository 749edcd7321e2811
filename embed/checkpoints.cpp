#include <hutch/embed/checkpoints.hpp>
#include <hutch/embed/link.hpp>
#include <hutch/storage/checkpoint_store.hpp>

namespace hutch {

Pending<std::vector<CheckpointInfo>> Checkpoints::list_async() const {
  return link_->run_blocking<std::vector<CheckpointInfo>>(
      [](Services& services, const std::stop_token& /*ending*/) {
        return services.checkpoints().list();
      });
}

Pending<CheckpointInfo> Checkpoints::info_async(std::string name) const {
  return link_->run_blocking<CheckpointInfo>(
      [name = std::move(name)](Services& services, const std::stop_token& /*ending*/) {
        return services.checkpoints().info(name);
      });
}

Pending<void> Checkpoints::remove_async(std::string name) const {
  return link_->run_blocking<void>(
      [name = std::move(name)](Services& services, const std::stop_token& /*ending*/) {
        return services.checkpoints().remove(name);
      });
}

}  // namespace hutch
