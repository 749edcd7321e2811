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
  for_each_json_field<Capabilities>([&](std::string_view name, bool Capabilities::*member) {
    if (capabilities.*member) {
      names.push_back(name);
    }
  });
  return names;
}

}  // namespace hutch
