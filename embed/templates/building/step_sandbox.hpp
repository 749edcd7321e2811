#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>

#include <hutch/embed/call_options.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::building {

/// A `local` sandbox in which steps run. A build has no sessions, so it calls the provider itself.
class StepSandbox {
 public:
  /// Starts one on `image`. The state directory of `services` is on the layers' file system.
  static Result<std::unique_ptr<StepSandbox>> start(Services& services, LocalOptions options,
                                                    TemplateInfo image, std::stop_token stop);

  StepSandbox(std::shared_ptr<Provider> provider, Step step);
  StepSandbox(const StepSandbox&) = delete;
  StepSandbox& operator=(const StepSandbox&) = delete;
  ~StepSandbox();

  /// Has no time limit. `on_output` gets both streams, on the calling thread.
  Result<Exit> run(Command command, const OutputCallback& on_output) const;

  /// Ends every process, and renames what they changed to `layer`.
  Result<void> move_changes(const std::filesystem::path& layer);

 private:
  std::shared_ptr<Provider> provider_;
  Step step_;
  Connection connection_;
};

}  // namespace hutch::building
