#include <hutch/embed/strict_start.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch {
namespace {

Result<void> check_all_mounted(const std::vector<MountState>& mounts) {
  for (const MountState& state : mounts) {
    if (state.status == MountStatus::failed) {
      return fail(Errc::mount_failed, "The mount at {} failed: {}", state.mount.guest, state.error);
    }
  }
  return {};
}

class NeedingAllMounts final : public Provider {
 public:
  explicit NeedingAllMounts(std::shared_ptr<Provider> inner) : inner_(std::move(inner)) {}

  Result<Connection> connect(const Step& step) override {
    return checked(inner_->connect(step), step, &Provider::stop);
  }

  Result<Connection> create(const Step& step) override {
    return checked(inner_->create(step), step, &Provider::destroy);
  }

  std::shared_ptr<Provider> clone() const override { return needing_all_mounts(inner_->clone()); }

  ProviderInfo describe() const override { return inner_->describe(); }
  Result<bool> find(const Step& step) override { return inner_->find(step); }
  Result<void> stop(const Step& step) override { return inner_->stop(step); }
  Result<void> destroy(const Step& step) override { return inner_->destroy(step); }
  Result<void> pause(const Step& step) override { return inner_->pause(step); }
  Result<void> resume(const Step& step) override { return inner_->resume(step); }

  Result<void> save(const Step& step, const std::filesystem::path& directory) override {
    return inner_->save(step, directory);
  }

  Result<void> restore(const Step& step, const SavedTree& tree) override {
    return inner_->restore(step, tree);
  }

  bool keeps_layers(const Step& step) override { return inner_->keeps_layers(step); }
  Result<SavedLayers> save_layers(const Step& step) override { return inner_->save_layers(step); }

  Result<Changes> diff(const Step& step, const SavedTree* since) override {
    return inner_->diff(step, since);
  }

 private:
  Result<Connection> checked(Result<Connection> connection, const Step& step,
                             Result<void> (Provider::*undo)(const Step&)) {
    if (!connection) {
      return connection;
    }
    if (auto mounted = check_all_mounted(connection->mounts); !mounted) {
      HUTCH_TRY((*inner_.*undo)(step));
      return Failure{std::move(mounted.error())};
    }
    return connection;
  }

  std::shared_ptr<Provider> inner_;
};

}  // namespace

std::shared_ptr<Provider> needing_all_mounts(std::shared_ptr<Provider> provider) {
  return provider ? std::make_shared<NeedingAllMounts>(std::move(provider)) : nullptr;
}

Result<void> start_with_all_mounts(const Sandbox& box, const std::stop_token& stop) {
  HUTCH_LET(started, box.start({.stop = stop}));
  return check_all_mounted(started.mounts);
}

}  // namespace hutch
