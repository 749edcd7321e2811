#include <utility>

#include <hutch/messages/names.hpp>
#include <hutch/messages/sandbox.hpp>

namespace hutch {

std::string_view to_string(Status status) {
  return enum_names<Status::pending>("pending", "starting", "running", "paused", "stopping",
                                     "stopped", "error", "destroying", "destroyed")
      .name(status);
}

std::string_view to_string(StartOutcome outcome) {
  return enum_names<StartOutcome::created>("created", "connected").name(outcome);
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
