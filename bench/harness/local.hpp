// What the benchmarks of the `local` provider share.
#pragma once

#include <harness/bench.hpp>
#include <hutch/hutch.hpp>

namespace hutch::bench {

inline Runtime local_runtime() {
  return Runtime{
      {.sandbox = [](const SessionContext& session) { return local_sandbox({.id = session.id}); }}};
}

inline std::string session_name(std::size_t number) {
  return fmt::format("session-{}", number);
}

inline Result<void> run_true(const Sandbox& box) {
  return succeeded(box.exec({.argv = {"/bin/true"}}));
}

/// Times a new session from its opening to its first result, and then destroys it.
inline Sampler first_result_sampler(const Runtime& runtime) {
  return [&runtime, sessions = std::size_t{0}]() mutable -> Result<Seconds> {
    const Stopwatch watch;
    HUTCH_LET(box, runtime.sandbox(session_name(++sessions)));
    HUTCH_TRY(run_true(box));
    const auto elapsed = watch.elapsed();
    HUTCH_TRY(box.destroy());
    return elapsed;
  };
}

}  // namespace hutch::bench
