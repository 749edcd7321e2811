#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include <hutch/providers/provider.hpp>

namespace hutch {

struct MontyOptions {
  /// The session's id if empty.
  std::string id{};
  /// The time limit of a command that names none. Zero means none.
  Duration timeout = std::chrono::seconds{30};
  /// The bytes that one command may use.
  std::uint64_t memory = 10'000'000;
  /// Checks the source's types, and runs it only if they hold.
  bool type_check = false;
  /// Monty's worker program. If empty, `HUTCH_MONTY_WORKER`, else the one that came with Hutch.
  std::filesystem::path worker{};
};

/// A sandbox that runs Python in Pydantic's Monty interpreter, with no access to the host.
std::shared_ptr<Provider> monty_sandbox(MontyOptions options = {});

/// The worker that `MontyOptions::worker` leads to, or `not_found`, which says how to get one.
Result<std::filesystem::path> find_monty_worker(const std::filesystem::path& named = {});

}  // namespace hutch

// The CMake package says where Hutch is installed, which is not known when the library is built.
#ifdef HUTCH_INSTALLED_MONTY_WORKER
extern "C" {
[[gnu::used]] inline const char* const hutch_installed_monty_worker = HUTCH_INSTALLED_MONTY_WORKER;
}
#endif
