#include <algorithm>
#include <iterator>
#include <mutex>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/checkpoint_store.hpp>
#include <hutch/storage/own_checkpoints.hpp>
#include <hutch/storage/shared_checkpoints.hpp>

namespace hutch {

class CheckpointStore::Backends {
 public:
  Backends(StateDirectory& state, const std::filesystem::path& shared_directory, const Warn& warn)
      : own(std::make_shared<storage::OwnCheckpoints>(state, warn)),
        shared(shared_directory.empty()
                   ? nullptr
                   : std::make_shared<storage::SharedCheckpoints>(shared_directory, warn)) {}

  void set_remote(std::shared_ptr<CheckpointBackend> remote) {
    const std::scoped_lock lock{mutex_};
    remote_.swap(remote);
  }

  std::vector<std::shared_ptr<CheckpointBackend>> all() {
    const std::scoped_lock lock{mutex_};
    std::vector<std::shared_ptr<CheckpointBackend>> backends{own, shared, remote_};
    std::erase(backends, nullptr);
    return backends;
  }

  /// What the first shelf that has the name answers.
  template <class T>
  Result<T> ask(Result<T> (CheckpointBackend::*call)(const std::string&), const std::string& name) {
    for (const auto& backend : all()) {
      auto answer = ((*backend).*call)(name);
      if (answer || answer.error().code != Errc::not_found) {
        return answer;
      }
    }
    return no_such_checkpoint(name);
  }

  const std::shared_ptr<storage::OwnCheckpoints> own;
  const std::shared_ptr<storage::SharedCheckpoints> shared;

 private:
  std::mutex mutex_;
  std::shared_ptr<CheckpointBackend> remote_;
};

CheckpointStore::CheckpointStore(StateDirectory& state,
                                 const std::filesystem::path& shared_directory, const Warn& warn)
    : backends_(std::make_unique<Backends>(state, shared_directory, warn)) {}

CheckpointStore::~CheckpointStore() = default;

Result<CheckpointInfo> CheckpointStore::create(CheckpointInfo info, const Fill& fill) {
  HUTCH_TRY(validate_id("checkpoint name", info.name));
  // A node that gives a sandbox up may be cut off from the others, and must not wait for them.
  if (!info.superseded && this->info(info.name)) {
    return checkpoint_exists(info.name);
  }
  if (info.created_at == Time{}) {
    info.created_at = Time::clock::now();
  }
  return backends_->shared ? backends_->shared->create(std::move(info), fill)
                           : backends_->own->create(std::move(info), fill);
}

Result<CheckpointInfo> CheckpointStore::info(const std::string& name) {
  return backends_->ask(&CheckpointBackend::info, name);
}

Result<std::shared_ptr<const HeldCheckpoint>> CheckpointStore::hold(const std::string& name) {
  return backends_->ask(&CheckpointBackend::hold, name);
}

Result<std::vector<CheckpointInfo>> CheckpointStore::list() {
  std::vector<CheckpointInfo> all;
  for (const auto& backend : backends_->all()) {
    HUTCH_LET(some, backend->list());
    std::move(some.begin(), some.end(), std::back_inserter(all));
  }
  std::sort(all.begin(), all.end(), [](const CheckpointInfo& left, const CheckpointInfo& right) {
    return std::tie(left.created_at, left.name) < std::tie(right.created_at, right.name);
  });
  return all;
}

Result<void> CheckpointStore::remove(const std::string& name) {
  return backends_->ask(&CheckpointBackend::remove, name);
}

Result<std::optional<CheckpointInfo>> CheckpointStore::newest_for_takeover(const std::string& uid,
                                                                           std::uint64_t epoch) {
  if (!backends_->shared) {
    return std::nullopt;
  }
  return backends_->shared->newest_for_takeover(uid, epoch);
}

CheckpointBackend& CheckpointStore::own() {
  return *backends_->own;
}

void CheckpointStore::set_remote(std::shared_ptr<CheckpointBackend> remote) {
  backends_->set_remote(std::move(remote));
}

}  // namespace hutch
