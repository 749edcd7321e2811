#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <hutch/embed/templates/build_options.hpp>
#include <hutch/embed/templates/building/copy_step.hpp>
#include <hutch/embed/templates/building/recipe.hpp>
#include <hutch/embed/templates/building/step_sandbox.hpp>
#include <hutch/storage/record.hpp>
#include <hutch/storage/templates/step_cache.hpp>

namespace hutch::building {

/// What the steps of a stage have made so far.
struct Stage {
  /// Lowest first, with root in slot 0.
  std::vector<std::filesystem::path> layers{};
  Env env{};
  Env args{};
  /// Each is empty until something sets it.
  std::string workdir{};
  std::string user{};
  std::vector<std::string> shell{"/bin/sh", "-c"};
  StartCommand start{};
};

/// What a build reads.
struct BuildInputs {
  Recipe recipe{};
  BuildContext context{};
  /// Gives the template for a name that is no stage's.
  std::function<Result<TemplateInfo>(const std::string&)> find_base{};
};

/// Runs the steps of one recipe. All that it is given must outlive it.
class Builder {
 public:
  Builder(const storage::TemplateChange& change, const BuildInputs& inputs,
          const BuildOptions& options);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  /// Builds the target and the stages that it needs. Each step that changes files becomes a layer,
  /// and stays in the cache even if a later one fails. There is room for one more layer.
  Result<Stage> build();

  /// Runs a recipe of RUN steps alone, on `base` and with `mounts`. They share one sandbox, whose
  /// changes outside /tmp are renamed to `layer`. Nothing is cached.
  Result<void> set_up(const TemplateInfo& base, const std::vector<Mount>& mounts,
                      const std::filesystem::path& layer);

  /// The names among `BuildOptions::args` that the recipe does not declare.
  std::vector<std::string> unknown_args() const;

 private:
  using Fill = storage::StepCache::Fill;

  struct StagePlan {
    std::string name{};
    /// Its steps, from its FROM up to `end`.
    std::size_t begin = 0;
    std::size_t end = 0;
    std::optional<Stage> built{};
  };

  Result<Stage> build_target();
  Result<void> build_stage(std::size_t index);
  Result<void> run_steps(std::size_t begin, std::size_t end, Stage& stage);
  std::optional<std::size_t> find_stage(const std::string& name, bool by_number) const;
  std::optional<std::size_t> stage_needed_by(const BuildStep& step, const Stage& stage) const;

  Result<void> apply(const From& from, Stage& stage);
  Result<void> apply(const Run& run, Stage& stage);
  Result<void> apply(const Copy& copy, Stage& stage);
  Result<void> apply(const SetEnv& env, Stage& stage) const;
  Result<void> apply(const DeclareArgs& args, Stage& stage) const;
  Result<void> apply(const SetWorkdir& workdir, Stage& stage);
  Result<void> apply(const SetUser& user, Stage& stage) const;
  static Result<void> apply(const SetShell& shell, Stage& stage);

  Result<Stage> load(const std::string& name, bool by_number);
  Result<std::string> expand(const Word& word, const Env& variables) const;
  Result<Copy> expanded(const Copy& copy, const Stage& stage) const;
  Result<std::unique_ptr<StepSandbox>> start_sandbox(TemplateInfo image,
                                                     const std::vector<Mount>& mounts);
  Result<void> run_command(const StepSandbox& sandbox, Command command) const;
  Result<std::string> directory_of(const Stage& stage, const std::string& user) const;
  Result<void> make_workdir(Stage& stage);
  Result<void> add_directory(Stage& stage, const std::string& path, Owner owner, mode_t mode);
  Result<void> add_layer(Stage& stage, storage::Record key, const Fill& fill);
  Result<void> make_room(Stage& stage);
  Result<std::filesystem::path> derived_layer(const storage::Record& key, const Fill& fill);
  void announce(bool cached);

  const storage::TemplateChange& change_;
  const BuildInputs& inputs_;
  const BuildOptions& options_;
  storage::StepCache cache_;
  bool uses_cache_;
  std::vector<StagePlan> stages_;
  /// The ARGs before the first FROM.
  Env global_args_;
  /// The step under way, and the same until it has been shown.
  const BuildStep* step_ = nullptr;
  const BuildStep* unannounced_ = nullptr;
  /// They are made for the first RUN that is not cached.
  std::unique_ptr<ScratchDirectory> workspace_;
  std::shared_ptr<Services> services_;
  /// The one sandbox of a set-up.
  std::unique_ptr<StepSandbox> shared_sandbox_;
};

}  // namespace hutch::building
