#include <utility>

#include <hutch/messages/names.hpp>
#include <hutch/messages/sandbox.hpp>

namespace hutch {
namespace {

constexpr auto status_names =
    enum_names<Status::pending>("pending", "starting", "running", "paused", "stopping", "stopped",
                                "error", "destroying", "destroyed");

constexpr auto outcome_names = enum_names<StartOutcome::created>("created", "connected");

}  // namespace

std::string_view to_string(Status status) {
  return status_names.name(status);
}

std::string_view to_string(StartOutcome outcome) {
  return outcome_names.name(outcome);
}

std::vector<std::string_view> names_of(const Capabilities& capabilities) {
  std::vector<std::string_view> names;
  const auto add = [&](bool present, std::string_view name) {
    if (present) {
      names.push_back(name);
    }
  };
  add(capabilities.commands, "commands");
  add(capabilities.processes, "processes");
  add(capabilities.terminals, "terminals");
  add(capabilities.files, "files");
  add(capabilities.mounts, "mounts");
  add(capabilities.checkpoints, "checkpoints");
  add(capabilities.pause, "pause");
  add(capabilities.networking, "networking");
  add(capabilities.computer, "computer");
  return names;
}

}  // namespace hutch
