#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <hutch/embed/templates/building/recipe.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/messages/start_command.hpp>

// A build as E2B's SDKs describe one, and what it means as a `Recipe`.

namespace hutch::building {

inline constexpr std::size_t max_listed_steps = 1000;

struct ListedStep {
  /// RUN, ENV, WORKDIR, USER, COPY or ADD.
  std::string type{};
  std::vector<std::string> args{};
  /// Whether it and all later steps run even if they are cached.
  bool forced = false;
  /// For a copy: the hash that its files were uploaded under.
  std::string upload{};
};

struct StepList {
  /// Exactly one of these two is set.
  std::string image{};
  std::string from_template{};
  std::vector<ListedStep> steps{};
  bool forced = false;
  /// Text for bash.
  std::string start{};
  std::string ready{};
};

/// What a recipe depends on besides its list.
struct ListSurroundings {
  /// Whether the base was built from a list too. It is then set up already, and its user, working
  /// directory and start command hold.
  bool continues_base = false;
  /// What steps may reach.
  HostRules allow{};
  /// Where each upload lies unpacked, by its hash.
  std::map<std::string, std::filesystem::path> uploads{};
};

/// Refuses a list that has a malformed step.
Result<void> check_list(const StepList& list);

/// The `line` of each step is its number in a valid list. It is 0 for those that set the base up,
/// and one past the last for those that finish the template.
Recipe recipe_of(const StepList& list, const ListSurroundings& around);

/// Empty if the list has neither command.
StartCommand start_command_of(const StepList& list);

}  // namespace hutch::building
