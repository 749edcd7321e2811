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

class CheckpointStore::Shelves {
 public:
  Shelves(StateDirectory& state, const std::filesystem::path& shared_directory, const Warn& warn)
      : own(std::make_shared<storage::OwnCheckpoints>(state, warn)),
        shared(shared_directory.empty()
                   ? nullptr
                   : std::make_shared<storage::SharedCheckpoints>(shared_directory, warn)) {}

  void set_remote(std::shared_ptr<CheckpointShelf> remote) {
    const std::scoped_lock lock{mutex_};
    remote_.swap(remote);
  }

  std::vector<std::shared_ptr<CheckpointShelf>> all() {
    const std::scoped_lock lock{mutex_};
    std::vector<std::shared_ptr<CheckpointShelf>> shelves{own, shared, remote_};
    std::erase(shelves, nullptr);
    return shelves;
  }

  /// What the first shelf that has the name answers.
  template <class T>
  Result<T> ask(Result<T> (CheckpointShelf::*call)(const std::string&), const std::string& name) {
    for (const auto& shelf : all()) {
      auto answer = ((*shelf).*call)(name);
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
  std::shared_ptr<CheckpointShelf> remote_;
};

CheckpointStore::CheckpointStore(StateDirectory& state,
                                 const std::filesystem::path& shared_directory, const Warn& warn)
    : shelves_(std::make_unique<Shelves>(state, shared_directory, warn)) {}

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
  return shelves_->shared ? shelves_->shared->create(std::move(info), fill)
                          : shelves_->own->create(std::move(info), fill);
}

Result<CheckpointInfo> CheckpointStore::info(const std::string& name) {
  return shelves_->ask(&CheckpointShelf::info, name);
}

Result<std::shared_ptr<const HeldCheckpoint>> CheckpointStore::hold(const std::string& name) {
  return shelves_->ask(&CheckpointShelf::hold, name);
}

Result<std::vector<CheckpointInfo>> CheckpointStore::list() {
  std::vector<CheckpointInfo> all;
  for (const auto& shelf : shelves_->all()) {
    HUTCH_LET(some, shelf->list());
    std::move(some.begin(), some.end(), std::back_inserter(all));
  }
  std::sort(all.begin(), all.end(), [](const CheckpointInfo& left, const CheckpointInfo& right) {
    return std::tie(left.created_at, left.name) < std::tie(right.created_at, right.name);
  });
  return all;
}

Result<void> CheckpointStore::remove(const std::string& name) {
  return shelves_->ask(&CheckpointShelf::remove, name);
}

Result<std::optional<CheckpointInfo>> CheckpointStore::newest_for_takeover(const std::string& uid,
                                                                           std::uint64_t epoch) {
  if (!shelves_->shared) {
    return std::nullopt;
  }
  return shelves_->shared->newest_for_takeover(uid, epoch);
}

CheckpointShelf& CheckpointStore::own() {
  return *shelves_->own;
}

void CheckpointStore::set_remote(std::shared_ptr<CheckpointShelf> remote) {
  shelves_->set_remote(std::move(remote));
}

}  // namespace hutch
