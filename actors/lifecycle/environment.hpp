#pragma once

#include <filesystem>
#include <memory>

#include <hutch/providers/provider.hpp>

namespace hutch {

struct Acquired {
  Connection connection{};
  StartOutcome outcome = StartOutcome::created;
  bool replaced = false;
};

/// A provider, and the order in which the contract has it called. Its calls block. One step at a
/// time uses it, on whichever pool thread runs that step.
class Environment {
 public:
  /// `expected` says that an earlier run made the environment.
  Environment(std::shared_ptr<Services> services, std::shared_ptr<Provider> provider, bool expected)
      : services_(std::move(services)), provider_(std::move(provider)), expected_(expected) {}

  Provider& provider() const { return *provider_; }

  /// Finishes a stop that is owed; then finds, and connects or creates. It sets `creating` before
  /// it creates, so that the caller knows whose files are there even if that fails.
  Result<Acquired> acquire(const Step& step, bool& creating);

  Result<void> stop(const Step& step);
  Result<void> destroy(const Step& step);

  /// Saves the writable tree, pausing meanwhile if `pause` is set.
  Result<void> save(const Step& step, const std::filesystem::path& directory, bool pause);

  Result<void> restore(const Step& step, const SavedTree& tree);

 private:
  Result<bool> exists(const Step& step);

  // First, so that it outlives the provider even in a step that outlives the runtime.
  std::shared_ptr<Services> services_;
  std::shared_ptr<Provider> provider_;
  bool expected_;
  bool connected_ = false;
  bool stop_owed_ = false;
};

}  // namespace hutch
