#pragma once

#include <span>
#include <string_view>

#include <hutch/providers/parts/guest/packets.hpp>

namespace hutch::guest {

/// One step of setting up the launcher or a sandbox.
template <class State>
struct SetUpStep {
  /// Completes the sentence "Cannot ...".
  std::string_view action{};
  /// Sets errno if it fails.
  bool (*take)(State&) = nullptr;
  /// What the runtime is to suspect then.
  Refused::Suspect suspect = Refused::Suspect::nothing;
};

/// Tells the runtime which step failed, and exits.
[[noreturn]] inline void give_up(std::string_view action, Refused::Suspect suspect) {
  send_packet(control_descriptor, encode(Refused{.error = errno, .suspect = suspect}, action));
  ::_exit(1);
}

/// Returns only if every step has succeeded.
template <class State>
void take_steps(std::span<const SetUpStep<State>> steps, State& state) {
  for (const auto& step : steps) {
    if (!step.take(state)) {
      give_up(step.action, step.suspect);
    }
  }
}

}  // namespace hutch::guest
